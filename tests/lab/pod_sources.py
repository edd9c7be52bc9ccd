"""What a pod's variables and volumes are filled from: its own fields, ConfigMaps and Secrets."""

import base64
import re

_KINDS = {"configMap": "configmaps", "secret": "secrets"}


class MissingSourceError(Exception):
    pass


class Sources:
    def __init__(self, pod):
        self._pod = pod

    def field(self, path):
        metadata = self._pod.manifest["metadata"]
        if entry := re.fullmatch(r"metadata\.(annotations|labels)\['(.*)'\]", path):
            return metadata.get(entry[1], {}).get(entry[2], "")
        fields = {f"metadata.{key}": metadata[key] for key in ("name", "namespace", "uid")}
        fields |= {"spec.nodeName": self._pod.node.name, "status.hostIP": "127.0.0.1"}
        return (fields | {"status.podIP": self._pod.address})[path]

    def data(self, kind, reference):
        """The keys and bytes of a `configMap` or a `secret`."""
        name = reference.get("name") or reference["secretName"]
        found = self._pod.node.plane.request("GET", f"/api/v1/namespaces/{self._pod.namespace}/{_KINDS[kind]}/{name}")
        if found is None:
            if reference.get("optional"):
                return {}
            raise MissingSourceError(f'{kind.lower()} "{name}" not found')
        texts, encoded = ({}, "data") if kind == "secret" else (found.get("data", {}), "binaryData")
        decoded = {key: base64.b64decode(value) for key, value in found.get(encoded, {}).items()}
        return decoded | {key: text.encode() for key, text in texts.items()}

    def value_from(self, source):
        """None for an optional key that is absent."""
        if field := source.get("fieldRef"):
            return self.field(field["fieldPath"])
        kind = "secret" if "secretKeyRef" in source else "configMap"
        reference = source[f"{kind}KeyRef"]
        value = self.data(kind, reference).get(reference["key"])
        if value is None and not reference.get("optional"):
            title = kind[0].upper() + kind[1:]
            raise MissingSourceError(f"couldn't find key {reference['key']} in {title} {reference['name']}")
        return None if value is None else value.decode()

    def env_from(self, container):
        return {
            source.get("prefix", "") + key: value.decode()
            for source in container.get("envFrom", [])
            for kind in _KINDS
            if f"{kind}Ref" in source
            for key, value in self.data(kind, source[f"{kind}Ref"]).items()
        }

    def files(self, source):
        """The files of a volume, or of one source of a projected volume."""
        for kind in _KINDS.keys() & source.keys():
            data, items = self.data(kind, source[kind]), source[kind].get("items")
            return {item["path"]: data[item["key"]] for item in items if item["key"] in data} if items else data
        items = source.get("downwardAPI", {}).get("items", [])
        return {item["path"]: self.field(item["fieldRef"]["fieldPath"]).encode() for item in items}
