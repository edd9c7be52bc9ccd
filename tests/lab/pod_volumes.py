"""A pod's volumes as folders, and each container's view of them."""

import re
import shutil
import time
from pathlib import PurePosixPath

from tests.lab.pod_sources import MissingSourceError

_REFRESH_SECONDS = 1


class Volumes:
    def __init__(self, pod):
        self._pod = pod
        self._volumes = {volume["name"]: volume for volume in pod.manifest["spec"].get("volumes", [])}
        self._written = {}
        self._refreshed = 0

    def folder(self, name):
        claim = self._volumes[name].get("persistentVolumeClaim", {}).get("claimName")
        return self._pod.node.claims.get(claim, self._pod.folder / "volumes" / name)

    def fill(self):
        """A volume that was filled once outlives its ConfigMap."""
        self._refreshed = time.monotonic()
        for name, volume in self._volumes.items():
            try:
                self._write(name, self._files(volume))
            except MissingSourceError:
                if name not in self._written:
                    raise

    def follow_changes(self):
        are_mounted = self._written.keys() == self._volumes.keys()
        if are_mounted and time.monotonic() - self._refreshed > _REFRESH_SECONDS:
            self.fill()

    def _files(self, volume):
        sources = volume["projected"]["sources"] if "projected" in volume else [volume]
        # The API server adds this one by itself, and no controller here publishes the ConfigMap that it names.
        if any("serviceAccountToken" in source for source in sources):
            return {}
        return {path: content for source in sources for path, content in self._pod.sources.files(source).items()}

    def _write(self, name, files):
        folder, before = self.folder(name), self._written.get(name, {})
        folder.mkdir(parents=True, exist_ok=True)
        for path, content in files.items() - before.items():
            draft = self._pod.folder / "draft"
            draft.write_bytes(content)
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            draft.replace(folder / path)
        for path in before.keys() - files.keys():
            (folder / path).unlink(missing_ok=True)
        if files != before:
            # Python would take a file of the same size and second for unchanged.
            shutil.rmtree(folder / "__pycache__", ignore_errors=True)
        self._written[name] = files


class Mounts:
    """Nothing is really mounted: the paths that a container is given are rewritten."""

    def __init__(self, container, volumes, root):
        mounts = {mount["mountPath"]: volumes.folder(mount["name"]) for mount in container.get("volumeMounts", [])}
        outermost = [path for path in mounts if not _is_within(PurePosixPath(path).parent, mounts)]
        # Links let a relative path or an import reach a volume from the working folder.
        for path in outermost:
            link = root / path.lstrip("/")
            link.parent.mkdir(parents=True, exist_ok=True)
            link.unlink(missing_ok=True)
            link.symlink_to(mounts[path])
        working = container.get("workingDir", "/")
        self._folders = mounts
        if working != "/" and not _is_within(PurePosixPath(working), mounts):
            self._folders[working] = root / working.lstrip("/")
        self.working_folder = root if working == "/" else root / self.local(working)
        self.working_folder.mkdir(parents=True, exist_ok=True)

    def local(self, text):
        if not self._folders:
            return text
        longest_first = "|".join(map(re.escape, sorted(self._folders, reverse=True)))
        return re.sub(rf"(?<![\w./-])({longest_first})(?![\w.-])", lambda path: str(self._folders[path[0]]), text)


def _is_within(path, mounts):
    return any(path.is_relative_to(mount) for mount in mounts)
