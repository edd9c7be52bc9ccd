"""Write the fields of a pod template and a Service, with their types and merge keys, as a real API server lists them.

python -m scripts.kubernetes_types
"""

import json
import tempfile
from pathlib import Path
from typing import Any

from specrecipe.recipe.kubernetes_types import POD_TEMPLATE, SERVICE, TYPES_FILE
from tests.lab.control_plane import ControlPlane

_SCALARS = {"IntOrString": "int-or-string", "Quantity": "quantity", "Time": "string"}


def types_text(plane: ControlPlane) -> str:
    listed = plane.request("GET", "/openapi/v3/api/v1")["components"]["schemas"]
    schemas = {name.rpartition(".")[2]: schema for name, schema in listed.items()}
    types: dict[str, dict[str, Any]] = {}

    def type_of(field: dict[str, Any]) -> Any:
        if field.get("type") == "array":
            return {"list": type_of(field["items"]), "key": field.get("x-kubernetes-patch-merge-key")}
        if "additionalProperties" in field:
            return {"map": type_of(field["additionalProperties"])}
        if "type" in field:
            return field["type"]
        return named(field.get("allOf", [field])[0]["$ref"].rpartition(".")[2])

    def named(name: str) -> str:
        if name not in _SCALARS and name not in types:
            types[name] = {}
            types[name] |= {key: type_of(field) for key, field in schemas[name].get("properties", {}).items()}
        return _SCALARS.get(name, name)

    named(POD_TEMPLATE)
    named(SERVICE)
    rows = ",\n".join(f"  {json.dumps(name)}: {json.dumps(fields)}" for name, fields in sorted(types.items()))
    return f'{{"kubernetes": "{plane.request("GET", "/version")["gitVersion"]}", "types": {{\n{rows}\n}}}}\n'


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        control_plane = ControlPlane(Path(folder))
        try:
            control_plane.start()
            TYPES_FILE.write_text(types_text(control_plane))
        finally:
            control_plane.stop()
