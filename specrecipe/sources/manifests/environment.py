"""A container's variables, files and words, as the kubelet would make them from the ConfigMaps in the input."""

import re
from pathlib import PurePosixPath
from typing import Any

from specrecipe.recipe.source import Location, MappingNode, Scalar, SequenceNode, value_at
from specrecipe.sources.allowance import Allowance
from specrecipe.sources.commands import Scope
from specrecipe.sources.invocation import Mounts, Unseen, Variables, unresolved
from specrecipe.sources.manifests.nodes import mapping, mappings
from specrecipe.sources.manifests.workload import GROUP, LiveWorkload, name_of
from specrecipe.sources.places import first_line

REFERENCE = re.compile(r"\$\$|\$\(([\w.-]+)\)")
_FROM_THE_GROUP = ("LWS_GROUP_SIZE", "LWS_LEADER_ADDRESS", "LWS_WORKER_INDEX")


class Environment:
    def __init__(self, workload: LiveWorkload, allowance: Allowance) -> None:
        self._workload, self._allowance = workload, allowance
        self.unseen: list[Unseen] = []
        self.inherited: Variables = self._from_the_controller()
        self._has_hidden_sources = False
        for source in mappings(workload.container, "envFrom"):
            self._inherit(source)
        self.variables = dict(self.inherited)
        for variable in mappings(workload.container, "env"):
            self.variables[str(variable.get("name"))] = self._value(variable)

    @property
    def scope(self) -> Scope:
        return Scope(self.variables, self._allowance, self._mounts())

    def words(self, key: str) -> list[Scalar]:
        words = self._workload.container.get(key)
        if not isinstance(words, SequenceNode):
            return []
        return [self._expanded(word, getattr(word, "place", words.places[index])) for index, word in enumerate(words)]

    def _from_the_controller(self) -> Variables:
        if self._workload.kind != GROUP:
            return {}
        whole = self._workload.whole
        given = {name: Scalar.at(whole.places["kind"], unresolved(f"$({name})")) for name in _FROM_THE_GROUP}
        size = value_at(whole, ("spec", "leaderWorkerTemplate", "size"))
        return given | ({_FROM_THE_GROUP[0]: size} if isinstance(size, Scalar) else {})

    def _config_map(self, name: object) -> Variables | None:
        if name is None:
            return None
        self._allowance.spend(len(self._workload.others))
        for one in self._workload.neighbours("ConfigMap"):
            if name_of(one) == name:
                data = mapping(one, "data")
                self._allowance.spend(sum(map(len, data)))
                return {key: Scalar.at(data.places[key], str(value or "")) for key, value in data.items()}
        return None

    def _inherit(self, source: MappingNode) -> None:
        name = value_at(source, ("configMapRef", "name"))
        if (data := self._config_map(name)) is not None:
            self.inherited |= {f"{source.get('prefix') or ''}{key}": value for key, value in data.items()}
            return
        self._has_hidden_sources = True
        what = f"the variables in ConfigMap {name}" if name else "the variables in this Secret"
        remedy = "Add it to the input, as `kustomize build` or `helm template` prints it." if name else ""
        self.unseen.append(Unseen(first_line(source.place), what, remedy, "variables"))

    def _value(self, variable: MappingNode) -> Scalar:
        if not variable.get("valueFrom"):
            return Scalar.at(variable.place, self._expanded(variable.get("value") or "", variable.place))
        reference = mapping(variable, "valueFrom", "configMapKeyRef")
        found = (self._config_map(reference.get("name")) or {}).get(str(reference.get("key")))
        return Scalar.at(variable.place, unresolved(f"$({variable.get('name')})")) if found is None else found

    def _expanded(self, text: Any, place: Location) -> Scalar:
        """Kubernetes leaves a reference to an undefined variable as it is."""

        def value(match: re.Match[str]) -> str:
            may_be_set = self._has_hidden_sources and match[0].isupper()
            found = self.variables.get(match[1], unresolved(match[0]) if may_be_set else match[0]) if match[1] else "$"
            self._allowance.spend(len(found))
            return found

        whole = REFERENCE.fullmatch(str(text))
        if whole and whole[1] in self.variables and "\0" not in self.variables[whole[1]]:
            place = self.variables[whole[1]].place
        return Scalar.at(place, REFERENCE.sub(value, str(text)))

    def _mounts(self) -> Mounts:
        files: Mounts = {}
        if not (mounts := mappings(self._workload.container, "volumeMounts")):
            return files
        listed = mappings(self._workload.template, "spec", "volumes")
        self._allowance.spend(len(listed))
        volumes = {str(one.get("name")): mapping(one, "configMap") for one in listed}
        for mount in mounts:
            source = volumes.get(str(mount.get("name")), MappingNode())
            data = self._config_map(source.get("name")) or {}
            paths = {str(item.get("path")): str(item.get("key")) for item in mappings(source, "items")}
            self._allowance.spend(len(paths))
            folder, only = PurePosixPath(str(mount.get("mountPath"))), mount.get("subPath")
            for path, key in (paths or {key: key for key in data}).items():
                if key in data and only in (None, path):
                    files[str(folder if only else folder / path)] = data[key]
        return files
