"""Our merge and our table of fields, against Kubernetes' own."""

import json

from scripts.kubernetes_types import types_text
from specrecipe.recipe.kubernetes_types import POD_TEMPLATE, TYPES_FILE
from specrecipe.recipe.patches import patched
from specrecipe.render.kubernetes.server_template import server_template
from tests.support.cluster import GEMMA, SITE, WIDE_PATCH, plan_of

REMOVALS = {
    "spec": {
        "affinity": None,
        "securityContext": {"$patch": "replace", "runAsUser": 7},
        "tolerations": [{"operator": "Exists"}],
        "volumes": [{"name": "home", "$patch": "delete"}, {"name": "shared-memory", "emptyDir": {"sizeLimit": "1Gi"}}],
        "containers": [{"name": "vllm", "lifecycle": None, "env": [{"name": "USER", "$patch": "delete"}]}],
    }
}


def in_any_order(value):
    if isinstance(value, list) and all(isinstance(item, dict) for item in value):
        return sorted(map(in_any_order, value), key=lambda item: json.dumps(item, sort_keys=True))
    return {key: in_any_order(item) for key, item in value.items()} if isinstance(value, dict) else value


def test_the_table_of_fields_is_the_api_servers(control_plane):
    assert TYPES_FILE.read_text() == types_text(control_plane)


def test_a_patch_merges_as_kubectl_merges_it(control_plane):
    template = server_template(plan_of(GEMMA, SITE))
    pod = json.dumps({"apiVersion": "v1", "kind": "Pod", **template})
    for patch in (WIDE_PATCH, REMOVALS):
        done = control_plane.kubectl("patch", "--local", "-f", "-", "-o", "json", "-p", json.dumps(patch), stdin=pod)
        theirs = {key: json.loads(done.stdout)[key] for key in template}
        assert in_any_order(patched(template, patch, POD_TEMPLATE)) == in_any_order(theirs) != in_any_order(template)
