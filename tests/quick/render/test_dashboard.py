"""The dashboard's form. tests/real runs its queries."""

import json
from itertools import product

import pytest
from jsonschema import Draft7Validator

from specrecipe.render.dashboard import dashboard_notes
from tests.support.cluster import CPU, GEMMA, plan_of
from tests.support.grafana import DASHBOARD

MONITORED = {"kubernetes": {"monitoring": True}}
SCHEDULE = {"speculation": {"schedule": [[1, 8, 4], [9, 1024, 1]]}}
ADAPTIVE = {"speculation": {"options": {"enable_adaptive_verification": True}}}
OLDER = {"vllm": {"version": "0.34.0"}}
UNCOUNTED = {"vllm": {"args": {"disable-log-stats": True}}}


def test_any_recipes_print_the_same_dashboard_and_write_nothing(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    one, two = cli("render", CPU, "--as", "dashboard"), cli("render", GEMMA, CPU, "--as", "dashboard")
    assert (one.exit_code, two.exit_code, one.stdout) == (0, 0, two.stdout)
    assert json.loads(one.stdout) == DASHBOARD
    assert DASHBOARD["uid"] == "specrecipe"
    assert list(tmp_path.iterdir()) == []


def test_it_passes_grafanas_schema(shared_data):
    schema = Draft7Validator(json.loads((shared_data / "platforms/grafana/dashboard.jsonschema.json").read_text()))
    schema.validate(DASHBOARD)
    assert not schema.is_valid(DASHBOARD | {"panels": [DASHBOARD["panels"][1] | {"gridpos": {}}]})


def test_what_the_schema_leaves_open():
    panels = DASHBOARD["panels"]
    assert {panel["type"] for panel in panels} == {"row", "stat", "state-timeline", "timeseries"}
    assert len({panel["id"] for panel in panels}) == len(panels)
    # The real test finds a panel by its title, and would pass over a second one or one inside a row.
    titles = [panel["title"] for panel in panels if panel["type"] != "row"]
    assert len(set(titles)) == len(titles)
    assert not any(panel.get("panels") for panel in panels)


def test_the_panels_fill_the_grid_and_none_covers_another():
    places = [panel["gridPos"] for panel in DASHBOARD["panels"]]
    cells = [
        cell for at in places for cell in product(range(at["y"], at["y"] + at["h"]), range(at["x"], at["x"] + at["w"]))
    ]
    assert sorted(cells) == list(product(range(max(cells)[0] + 1), range(24)))


def test_every_query_goes_to_the_chosen_data_source():
    source, *variables = DASHBOARD["templating"]["list"]
    panels = [panel for panel in DASHBOARD["panels"] if panel["type"] != "row"]
    askers = [*variables, *panels, *(target for panel in panels for target in panel["targets"])]
    assert (source["type"], source["query"]) == ("datasource", "prometheus")
    assert {asker["datasource"]["uid"] for asker in askers} == {f"${source['name']}"}


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        (MONITORED, []),
        (MONITORED | SCHEDULE, []),
        (MONITORED | OLDER, []),
        (MONITORED | OLDER | {"speculation": SCHEDULE["speculation"] | {"method": "none"}}, []),
        ({"kubernetes": {"autoscale": {"min": 1, "max": 2}}}, []),
        ({}, ["Set kubernetes.monitoring: true"]),
        (UNCOUNTED, ["Set kubernetes.monitoring: true", "Remove disable-log-stats."]),
        (MONITORED | OLDER | SCHEDULE, ["needs vLLM 0.35.0 or later"]),
        (MONITORED | OLDER | ADAPTIVE, ["needs vLLM 0.35.0 or later"]),
    ],
)
def test_notes_say_what_the_dashboard_will_not_show(changes, said):
    for words, note in zip(said, dashboard_notes(plan_of(**changes)), strict=True):
        assert words in note
