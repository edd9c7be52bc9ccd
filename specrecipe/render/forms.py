"""What `render --as` prints."""

import json
from collections.abc import Callable

from specrecipe.plan import Plan
from specrecipe.render import kserve, shell
from specrecipe.render.dashboard import dashboard_notes, dashboard_text
from specrecipe.render.folder import manifests_text
from specrecipe.render.kubernetes import mirror_list, notes
from specrecipe.yaml_text import yaml_text

MANIFESTS = "manifests"
_NOTES: dict[str, Callable[[Plan], list[str]]] = {
    MANIFESTS: notes,
    "kserve": kserve.notes,
    "dashboard": dashboard_notes,
}
FORMS: dict[str, Callable[[list[Plan]], str]] = {
    "command": lambda plans: "\n\n".join(map(shell.command, plans)),
    "docker": lambda plans: "\n\n".join(map(shell.docker_command, plans)),
    MANIFESTS: lambda plans: "---\n".join(manifests_text(plan.beside_its_recipe()) for plan in plans).removesuffix(
        "\n"
    ),
    "kserve": lambda plans: "---\n".join(
        yaml_text(kserve.objects(plan.beside_its_recipe())) for plan in plans
    ).removesuffix("\n"),
    "argv": lambda plans: "\n".join(json.dumps({"argv": plan.argv, "env": plan.env}) for plan in plans),
    "mirror": lambda plans: "\n".join(sorted({line for plan in plans for line in mirror_list(plan)})),
    "dashboard": lambda _: dashboard_text(),
}


def notes_on(form: str, plan: Plan) -> list[str]:
    """Return the notes to print with this form. `plan` must come from `Plan.beside_its_recipe`."""
    return _NOTES[form](plan) if form in _NOTES else []
