"""The reference of the smoke test's and the gate's checks."""

from specrecipe.verify.checks import CHECKS, CheckDescription

INTRODUCTION = """\
# Checks

These names appear in the reports of [the smoke test](../how-to/smoke-test.md) and
[the gate](../how-to/use-the-gate.md).
A check that says `warn` or `skip` does not fail the run. With no verdict, the gate tries again by itself."""


def page() -> str:
    return "\n\n".join([INTRODUCTION, *(_section(name, check) for name, check in CHECKS.items())]) + "\n"


def _section(name: str, check: CheckDescription) -> str:
    notes = ["It applies in the gate too."] * check.in_gate + [
        "It is one of the names that `smoke.skip` takes."
    ] * check.can_be_skipped
    return "\n\n".join([f"## {name}", " ".join([check.fails_when, *notes]), f"**What to do:** {check.what_to_do}"])
