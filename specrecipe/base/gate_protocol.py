"""What the gate's container, its pod and the smoke Job agree on. Live pods rely on these names, so none may change."""

import json
from typing import Literal, NamedTuple

SETTINGS_VARIABLE, PROMPTS_VARIABLE = "GATE_SETTINGS", "GATE_PROMPTS"
READY_PATH, VERDICT_PATH, METRICS_PATH = "/ready", "/verdict", "/metrics"
HELD_METRIC = "specrecipe_gate_held"
OVERRIDE_ANNOTATION, OPEN = "specrecipe/gate", "open"
POD_NAME_FILE = "pod"  # holds the pod's name, since with hostNetwork the host name is that of the node


class GateVerdict(NamedTuple):
    state: Literal["testing", "pass", "fail", "undecided"] = "testing"
    cause: str = ""
    opened: bool = False  # by hand, whatever the state
    pod: str = ""

    @classmethod
    def from_json(cls, text: str | bytes) -> "GateVerdict":
        return cls(**{key: value for key, value in dict(json.loads(text)).items() if key in cls._fields})

    def to_json(self) -> str:
        return json.dumps(self._asdict())

    @property
    def admits_traffic(self) -> bool:
        return self.state == "pass" or self.opened

    @property
    def is_final(self) -> bool:
        return self.state in ("pass", "fail")

    @property
    def holds(self) -> bool:
        return self.state != "testing" and not self.admits_traffic
