"""The smoke Job of a rendered folder, laid out as its pod would see it."""

import yaml


def lay_out_job(rendered_folder, root):
    """Write the ConfigMap's files under `root`. Returns the container's words and its working folder."""
    objects = {each["kind"]: each for each in yaml.safe_load_all((rendered_folder / "smoke-job.yaml").read_text())}
    (container,) = objects["Job"]["spec"]["template"]["spec"]["containers"]
    mount = next(each["mountPath"] for each in container["volumeMounts"] if each["name"] == "probe")
    package = root / mount.lstrip("/")
    package.mkdir(parents=True)
    for name, text in objects["ConfigMap"]["data"].items():
        (package / name).write_text(text)
    return container["command"] + container["args"], root / container["workingDir"].lstrip("/")


def aimed_at(words, url):
    """The Job's words with a loopback server in the place of its Service."""
    at = words.index("--url") + 1
    return [*words[:at], url, *words[at + 1 :]]
