"""The reference of lint rules, from the rules and their examples."""

from specrecipe.lint.manual import paragraphs
from specrecipe.lint.rule import Rule, all_rules
from tests.support.rule_examples import DEFAULTS, FOLDER

INTRODUCTION = """\
# Lint rules

`specrecipe rules NAME` prints the same text. [Linting](../how-to/lint-existing-files.md) explains the severities.
The severity here is the rule's usual one; its text says where a finding is raised or lowered. Sources that start
with `vllm/` or `docs/` are files of vLLM.

Each example is a test: with the `-` lines the rule fires, and with the `+` lines it does not. `./models/` holds small
made-up checkpoints, and a section that an example leaves out is:

```yaml
{defaults}
```
"""


def section(rule: Rule) -> str:
    example = (FOLDER / f"{rule.name}.diff").read_text()
    texts = [f"## {rule.name}", f"**{rule.severity.capitalize()}.** {rule.summary}", *paragraphs(rule)]
    return "\n\n".join([*texts, f"```diff\n{example}```"]) + "\n"


def page() -> str:
    rules = all_rules().values()
    defaults = "\n".join(f"{key}: {value}" for key, value in DEFAULTS.items())
    rows = "".join(f"| [{rule.name}](#{rule.name}) | {rule.severity} | {rule.summary} |\n" for rule in rules)
    table = f"| Rule | Severity | Finds |\n|---|---|---|\n{rows}"
    return "\n".join([INTRODUCTION.format(defaults=defaults), table, *map(section, rules)])
