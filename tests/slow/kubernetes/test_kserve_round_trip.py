"""Every shipped recipe on one node, through `render --as kserve` and back."""

import json

import pytest

from tests.support.cluster import GEMMA, SITE, TWO_NODES, plan_of
from tests.support.recipes import plan_from

CASES = [*((path, None) for path in sorted(GEMMA.parent.glob("*.yaml")) if path != TWO_NODES), (GEMMA, SITE)]


@pytest.mark.parametrize(("path", "site"), CASES, ids=lambda path: path.stem if path else "alone")
def test_it_lints_clean_in_place_and_imports_back_to_the_same_command(cli, write_recipe, path, site):
    def findings(*words):
        result = cli("lint", *words, "--format", "json")
        assert result.exit_code == 0
        return {(one["severity"], one["rule"]) for one in json.loads(result.stdout)["findings"]}

    given, plan = [path, *(["--site", site] if site else [])], plan_of(path, site)
    rendered = write_recipe(cli("render", *given, "--as", "kserve").stdout, "kserve.yaml")
    assert findings(rendered) <= {(severity, rule) for severity, rule in findings(*given) if severity == "note"}
    again = plan_from(cli("import", rendered).stdout)
    assert (again.argv, again.env, again.image) == (plan.argv, plan.env, plan.pod.image)
    assert (again.hardware, again.kubernetes.gate) == (plan.hardware, plan.kubernetes.gate)
