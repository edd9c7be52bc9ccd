"""The smoke Job of a rendered folder, laid out as its pod would see it."""

import yaml


def lay_out_job(rendered_folder, root):
    """Write the ConfigMaps' files under `root`. Returns the container's words and its working folder."""
    objects = [
        each for path in rendered_folder.glob("*.yaml") for each in yaml.load_all(path.read_text(), yaml.CSafeLoader)
    ]
    config_maps = {each["metadata"]["name"]: each["data"] for each in objects if each["kind"] == "ConfigMap"}
    pod = next(each for each in objects if each["kind"] == "Job")["spec"]["template"]["spec"]
    (container,) = pod["containers"]
    mount = next(each["mountPath"] for each in container["volumeMounts"] if each["name"] == "probe")
    package = root / mount.lstrip("/")
    package.mkdir(parents=True)
    for source in next(each["projected"]["sources"] for each in pod["volumes"] if each["name"] == "probe"):
        for name, text in config_maps[source["configMap"]["name"]].items():
            (package / name).write_text(text)
    return container["command"] + container["args"], root / container["workingDir"].lstrip("/")


def aimed_at(words, url):
    """The Job's words with a loopback server in the place of its Service, and no gates to ask."""
    replaced = {"--url": ["--url", url], "--gates": []}
    kept = (word for before, word in zip(["", *words], words, strict=False) if before not in replaced)
    return [each for word in kept for each in replaced.get(word, [word])]
