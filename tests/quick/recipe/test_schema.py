import json

import jsonschema
import pytest
import yaml

from tests.support.paths import ROOT
from tests.support.recipes import recipe_with


@pytest.fixture(scope="module")
def validator(cli):
    schema = json.loads(cli("schema").stdout)
    jsonschema.Draft202012Validator.check_schema(schema)
    return jsonschema.Draft202012Validator(schema)


def test_the_schema_accepts_every_shipped_file(validator):
    for path in (ROOT / "recipes").rglob("*.yaml"):
        as_json = json.loads(json.dumps(yaml.safe_load(path.read_text())))
        assert [error.message for error in validator.iter_errors(as_json)] == [], path


def test_the_schema_accepts_removal_by_null(validator):
    assert validator.is_valid({"extends": "base.yaml", "target": {"revision": None}, "vllm": {"env": {"A": None}}})


@pytest.mark.parametrize(
    "recipe",
    [
        recipe_with(speculation={"proposal_lenght": 3}),
        recipe_with(speculation={"proposal_length": 0}),
        recipe_with(smoke={"expect": {"min_acceptance_rate": 80}}),
        recipe_with(hardware={"gpu": "H100"}),
        {"recipe": 1},
    ],
)
def test_the_schema_refuses_mistakes(recipe, validator):
    assert not validator.is_valid(recipe)


def test_every_key_has_a_description_for_the_editor(validator):
    sections = {"recipe": validator.schema, **validator.schema["$defs"]}
    keys = [(name, key, schema) for name, one in sections.items() for key, schema in one.get("properties", {}).items()]
    assert [(name, key) for name, key, schema in keys if not schema.get("description")] == []
