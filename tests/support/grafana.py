"""Asks Prometheus what Grafana would ask for the rendered dashboard. Grafana itself is not run."""

import json
import re
from dataclasses import dataclass, field

from specrecipe.render.dashboard import dashboard_text
from tests.lab.prometheus import Prometheus

DASHBOARD = json.loads(dashboard_text())
PANELS = {panel["title"]: panel for panel in DASHBOARD["panels"] if panel["type"] != "row"}
VARIABLES = {variable["name"]: variable for variable in DASHBOARD["templating"]["list"] if variable["type"] == "query"}


@dataclass(frozen=True)
class Viewer:
    """`chosen` has the values that are ticked in each variable. The others are at All."""

    prometheus: Prometheus
    now: int
    chosen: dict = field(default_factory=dict)

    def choosing(self, **chosen):
        return Viewer(self.prometheus, self.now, chosen)

    def options(self, name):
        selector, label = re.fullmatch(r"label_values\((.+), (\w+)\)", VARIABLES[name]["query"]).groups()
        asked = {"match[]": self._filled(selector), "start": self.now - 3600, "end": self.now}
        return self.prometheus.ask(f"label/{label}/values", asked)

    def panel(self, title):
        """The newest value of each line, by its legend."""
        lines = [line for target in PANELS[title]["targets"] for line in self.lines(target)]
        assert len(dict(lines)) == len(lines), f"two lines have one legend: {lines}"
        return dict(lines)

    def lines(self, target):
        step = int(target["interval"].removesuffix("s"))
        query = self._filled(target["expr"]).replace("$__rate_interval", f"{4 * step}s")
        if target["instant"]:
            answer = self.prometheus.ask("query", {"query": query, "time": self.now})
        else:
            answer = self.prometheus.ask(
                "query_range", {"query": query, "start": self.now, "end": self.now, "step": step}
            )
        return [
            (_legend(target["legendFormat"], series["metric"]), float((series.get("value") or series["values"][-1])[1]))
            for series in answer["result"]
        ]

    def _filled(self, query):
        """Names of namespaces and recipes have no character that Grafana would escape."""
        for name, variable in VARIABLES.items():
            values = self.chosen.get(name, [variable["allValue"]])
            query = query.replace(f"${name}", values[0] if len(values) == 1 else f"({'|'.join(values)})")
        return query


def _legend(template, labels):
    return re.sub(r"\{\{(\w+)\}\}", lambda match: labels[match[1]], template)
