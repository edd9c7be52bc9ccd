"""One Grafana dashboard that serves every recipe. docs/how-to/monitor.md shows how to install it."""

import json

from specrecipe.facts.features import Feature
from specrecipe.plan import Plan
from specrecipe.plan.speculator import ADAPTIVE
from specrecipe.render.dashboard.grafana import grafana_dashboard
from specrecipe.render.dashboard.panels import BY_POSITION_TITLE, SECTIONS

__all__ = ["dashboard_notes", "dashboard_text"]


def dashboard_text() -> str:
    return json.dumps(grafana_dashboard(SECTIONS), indent=2)


def dashboard_notes(plan: Plan) -> list[str]:
    """What the dashboard will not show of this recipe, and why."""
    notes = []
    if not (plan.kubernetes.monitoring or plan.kubernetes.keda):
        notes.append(
            "The dashboard will not show this recipe, because it has no PodMonitor for Prometheus to find its pods by. "
            "Set kubernetes.monitoring: true, then render and apply the recipe."
        )
    speculation = plan.speculator
    mixes_lengths = speculation.enabled and (speculation.schedule or speculation.option_on(ADAPTIVE))
    if plan.args.switch("disable-log-stats"):
        notes.append(
            "With disable-log-stats vLLM counts nothing, so the dashboard will show only the state of this recipe's "
            "pods. Remove disable-log-stats."
        )
    elif mixes_lengths and not plan.runtime.has(Feature.COUNTS_VERIFIED_TOKENS):
        notes.append(
            f'This recipe shortens its drafts at times, which lowers the later positions in "{BY_POSITION_TITLE}". '
            f"The panel that allows for that needs vLLM {Feature.COUNTS_VERIFIED_TOKENS.first_release} or later."
        )
    return notes
