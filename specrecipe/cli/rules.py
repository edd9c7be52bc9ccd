from typing import Annotated

import typer

from specrecipe.base.errors import UsageError
from specrecipe.lint.manual import explanation, listing
from specrecipe.lint.rule import all_rules
from specrecipe.recipe.values import closest


def command(
    name: Annotated[
        str | None,
        typer.Argument(
            metavar="[NAME]",
            help="The rule to explain, by the name that a finding shows. Without it, all rules are listed.",
        ),
    ] = None,
) -> None:
    """List lint's rules, or explain one.

    Examples:
      specrecipe rules
      specrecipe rules drafter-width
    """
    rules = all_rules()
    if name is None:
        typer.echo(listing(rules.values()), nl=False)
    elif name in rules:
        typer.echo(explanation(rules[name]), nl=False)
    else:
        from specrecipe.verify.checks import CHECKS

        if check := CHECKS.get(name):
            message = f"{name} is a check of the smoke test, not a lint rule. {check.fails_when}"
            raise UsageError(message, check.what_to_do)
        match = closest(name, rules)
        raise UsageError(f"There is no rule {name}.", f"Did you mean {match}?" if match else "Run `specrecipe rules`.")
