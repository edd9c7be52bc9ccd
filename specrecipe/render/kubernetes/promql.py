"""Selecting one recipe's series, and making an alert of an expression."""

from specrecipe.plan import Plan
from specrecipe.render.kubernetes.metadata import Object, present

RECIPE_LABEL = "recipe"
BY_POD = f"by (namespace, pod, {RECIPE_LABEL})"
_RUNBOOKS = "docs/alerts.md"


def scrape_labels(plan: Plan) -> dict[str, str]:
    """What the PodMonitor adds and the rules select. Not `namespace` itself, which an overlay may change."""
    return present({RECIPE_LABEL: plan.name, "recipe_namespace": plan.kubernetes.namespace})


def series(plan: Plan, metric: str, only: str = "") -> str:
    scope = [f'{label}="{value}"' for label, value in scrape_labels(plan).items()]
    return f"{metric}{{{','.join([*scope, only] if only else scope)}}}"


def all_of(conditions: list[str]) -> str:
    return "\nand ".join(conditions)


def alert(plan: Plan, name: str, lasting: str, expression: str, text: str, severity: str) -> Object:
    return {
        "alert": f"Speculation{name}",
        "expr": expression,
        "for": lasting,
        "labels": {"severity": severity},
        "annotations": {
            "summary": f"{{{{ $labels.namespace }}}}/{{{{ $labels.pod }}}}: {text}",
            "runbook_url": f"{plan.kubernetes.alerts.runbook_url or _RUNBOOKS}#speculation{name.lower()}",
        },
    }
