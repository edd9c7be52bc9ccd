"""The table of checks is compared with the names that the source code can give to a check or a fault."""

import ast
from typing import get_args

from specrecipe.base.defaults import OptionalCheck
from specrecipe.base.gate_settings import GATE_CHECKS
from specrecipe.base.limits import LIMITS
from specrecipe.verify.checks import CHECKS
from tests.support.paths import ROOT

# These take a name as their first argument, or as `name` or `kind`.
TAKE_A_NAME = {"Check", "FaultError", "skipped", "skipped_if_refused", "_compare", "_judge_ratio"}
# What these functions pass on is a key of LIMITS, or the name of a fault that was raised elsewhere.
COMPUTED = {
    ("limit_checks", "limit.key"),
    ("_level_checks", "key"),
    ("fault_check", "fault.kind"),
    ("_ask", "fault.kind"),
}


def strings_assigned(statements):
    return {
        ast.unparse(node.targets[0]): node.value.value
        for node in statements
        if isinstance(node, ast.Assign) and isinstance(node.value, ast.Constant)
    }


def name_arguments(node, function=None, constants=None):
    """Yields each name as a string, or else the function that computes it and the expression."""
    if isinstance(node, ast.Module | ast.FunctionDef | ast.AsyncFunctionDef):
        function, constants = getattr(node, "name", None), (constants or {}) | strings_assigned(node.body)
    if isinstance(node, ast.Call) and ast.unparse(node.func).rpartition(".")[2] in TAKE_A_NAME:
        argument = [*node.args, *(each.value for each in node.keywords if each.arg in ("name", "kind"))][0]
        written = ast.unparse(argument)
        if isinstance(argument, ast.Constant):
            yield argument.value
        elif not (function in TAKE_A_NAME and written == "name"):
            yield constants.get(written, (function, written))
    for child in ast.iter_child_nodes(node):
        yield from name_arguments(child, function, constants)


def test_the_table_has_exactly_the_names_that_the_code_can_report():
    sources = (path.read_text() for path in (ROOT / "specrecipe").rglob("*.py"))
    relevant = (text for text in sources if any(f"{name}(" in text for name in TAKE_A_NAME))
    found = {name for text in relevant for name in name_arguments(ast.parse(text))}
    names = {name for name in found if isinstance(name, str)}
    assert found - names == COMPUTED, "A new function that passes a name on belongs in TAKE_A_NAME."
    assert names | set(LIMITS) == set(CHECKS)


def test_the_table_says_what_can_be_skipped_and_what_holds_a_pod():
    assert {name for name, check in CHECKS.items() if check.can_be_skipped} == set(get_args(OptionalCheck))
    assert all(CHECKS[name].in_gate for name in (*GATE_CHECKS, "hang"))
    assert not any(CHECKS[name].in_gate for name in ("min_speedup", "batching", "launch"))


def test_each_check_is_described_in_at_most_three_sentences():
    for name, check in CHECKS.items():
        assert check.fails_when.endswith(".") and check.what_to_do.endswith("."), name
        assert check.fails_when.count(". ") < 3, name
