"""What keeps the code easy to change, beyond the layers that import-linter holds."""

import ast
import builtins
import re
import sys
import tomllib
from collections import Counter

from specrecipe.base.limits import LIMITS
from specrecipe.base.methods import METHODS, NONE
from specrecipe.base.result import Level
from specrecipe.facts.releases import latest_version, release_for
from specrecipe.recipe.sections.smoke import Expect
from tests.support.paths import ROOT

PACKAGE = ROOT / "specrecipe"
NODES = [(path, node) for path in PACKAGE.rglob("*.py") for node in ast.walk(ast.parse(path.read_text()))]
CLASSES = [node for _, node in NODES if isinstance(node, ast.ClassDef)]


def test_no_two_classes_share_a_name():
    assert [name for name, count in Counter(node.name for node in CLASSES).items() if count > 1] == []


def test_every_error_is_a_specrecipe_error():
    def is_builtin_error(base):
        found = getattr(builtins, ast.unparse(base), None)
        return isinstance(found, type) and issubclass(found, Exception)

    assert [node.name for node in CLASSES if node.bases and is_builtin_error(node.bases[0])] == ["SpecrecipeError"]


def test_renderers_read_the_plan_and_never_the_recipe():
    used = {
        (path.name, node.attr)
        for path, node in NODES
        if path.is_relative_to(PACKAGE / "render") and isinstance(node, ast.Attribute)
    }
    assert {use for use in used if use[1] in ("recipe", "loaded")} == set()


def test_every_imported_library_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    requirements = [*project["dependencies"], *project["optional-dependencies"]["distill"]]
    declared = {re.match(r"[\w-]+", line)[0].replace("-", "_").replace("pyyaml", "yaml") for line in requirements}
    imported = {alias.name for _, node in NODES if isinstance(node, ast.Import) for alias in node.names}
    imported |= {node.module for _, node in NODES if isinstance(node, ast.ImportFrom) and not node.level}
    assert {name.partition(".")[0] for name in imported} - sys.stdlib_module_names - declared == {"specrecipe"}


def test_the_packages_that_ship_as_one_share_no_file_name():
    base, probe = ({path.name for path in (PACKAGE / name).glob("*.py")} for name in ("base", "probe"))
    assert base & probe == {"__init__.py"}


def test_the_table_of_methods_has_the_latest_releases():
    not_for_serving = {"extract_hidden_states"}
    assert set(release_for(latest_version()).methods.values()) - not_for_serving == METHODS.keys() - {NONE.name}


def test_the_table_of_limits_has_the_recipes():
    assert set(Expect.model_fields) - set(LIMITS) == {"min_known_answers"}
    assert {limit.figure for limit in LIMITS.values()} <= set(Level.model_fields)
