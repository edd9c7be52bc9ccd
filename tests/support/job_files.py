"""The smoke Job of a rendered folder, laid out as its pod would see it."""

import yaml


def lay_out_job(rendered_folder, root):
    """Write the ConfigMaps' files under `root`. Returns the container's words and its working folder."""
    *others, job = yaml.safe_load_all((rendered_folder / "smoke-job.yaml").read_text())
    config_maps = {each["metadata"]["name"]: each["data"] for each in others if each["kind"] == "ConfigMap"}
    pod = job["spec"]["template"]["spec"]
    (container,) = pod["containers"]
    mount = next(each["mountPath"] for each in container["volumeMounts"] if each["name"] == "probe")
    package = root / mount.lstrip("/")
    package.mkdir(parents=True)
    for source in next(each["projected"]["sources"] for each in pod["volumes"] if each["name"] == "probe"):
        for name, text in config_maps[source["configMap"]["name"]].items():
            (package / name).write_text(text)
    return container["command"] + container["args"], root / container["workingDir"].lstrip("/")


def aimed_at(words, url):
    """The Job's words with a loopback server in the place of its Service."""
    at = words.index("--url") + 1
    return [*words[:at], url, *words[at + 1 :]]
