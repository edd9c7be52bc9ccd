"""Every query of the dashboard, on a real Prometheus that holds a made-up fleet in a real vLLM server's series."""

import json
from dataclasses import replace
from urllib.request import Request

import pytest

from specrecipe.base.gate_protocol import GateVerdict
from tests.lab.direct_http import open_directly
from tests.lab.prometheus import prometheus_holding
from tests.support.grafana import PANELS, VARIABLES, Viewer
from tests.support.metric_history import NOW, Engine, labels_of, pod_history, real_samples

USUAL = Engine()
CROWDED = Engine(
    drafts=300,
    proposed=900,
    verified_at=(300, 300, 300),
    accepted_at=(120, 30, 0),
    step_seconds=0.05,
    stopped=4,
    cut_short=2,
    first_token_seconds=0.6,
    request_seconds=6,
    prompt_tokens=600,
    cached_tokens=30,
    preemptions=0.5,
    running=12,
    waiting=3,
    cache_usage=0.9,
)
UNDRAFTED = Engine(drafts=0, proposed=0, verified_at=(0, 0, 0), accepted_at=(0, 0, 0))
IDLE = replace(UNDRAFTED, stopped=0, prompt_tokens=0, cached_tokens=0, running=0, cache_usage=0)
SHORTENED = Engine(proposed=200, verified_at=(100, 40, 0), accepted_at=(70, 20, 0), plain_steps=300)
BEFORE_0_35 = Engine(accepted_at=(30, 20, 10), lacks="verified_tokens")
PLAIN = replace(UNDRAFTED, plain_steps=100, step_seconds=0.02, lacks="spec_decode")
PASSED, TESTING, FAILED = GateVerdict("pass"), GateVerdict("testing"), GateVerdict("fail")

# For each pod: its recipe, its engines and its gate.
FLEET = {
    "prod/usual": ("chat", [USUAL], PASSED),
    "prod/two-engines": ("chat", [replace(USUAL, waiting=1, preemptions=0.25), CROWDED], PASSED),
    "prod/starting": ("chat", [], TESTING),
    "prod/held": ("chat", [IDLE], FAILED),
    "prod/held-and-crashed": ("chat", [], FAILED),
    "prod/old": ("chat-upgrading", [BEFORE_0_35, BEFORE_0_35], None),
    "prod/new": ("chat-upgrading", [USUAL], None),
    "prod/plain": ("adopted", [PLAIN], None),
    "prod/undecided": ("adopted", [], GateVerdict("undecided")),
    "staging/held": ("chat", [], FAILED),
    "staging/usual": ("chat", [SHORTENED], GateVerdict("fail", opened=True)),
    "staging/idle": ("unused", [IDLE], PASSED),
    "trial/loading": ("first", [], None),
}
SITES = {"adopted": {"selector": {"app": "llm"}}, "chat": {"namespace": "moved-by-an-overlay"}}

BUSY = ["prod/usual", "prod/two-engines", "prod/old", "prod/new", "prod/plain", "staging/usual"]
ANSWERING = [*BUSY, "prod/held", "staging/idle"]
ONE_BUCKET = ["prod/chat-upgrading", "prod/adopted", "staging/chat"]


def positions(recipe, *values):
    return {f"{recipe} position {position}": value for position, value in enumerate(values)}


def percentiles(recipes, median, high):
    return {f"{recipe} {name}": value for recipe in recipes for name, value in (("p50", median), ("p95", high))}


OPTIONS = {
    "namespace": ["prod", "staging", "trial"],
    "recipe": ["adopted", "chat", "chat-upgrading", "first", "unused"],
}
EXPECTED = {
    "Up": {"pods": 7},
    "Starting or down": {"pods": 2},
    "Held": {"pods": 4},
    "State of each pod": dict.fromkeys(ANSWERING, 1)
    | {"prod/starting": 0, "trial/loading": 0}
    | dict.fromkeys(["prod/held", "prod/held-and-crashed", "prod/undecided", "staging/held"], 2),
    "Accepted length by pod": {
        "prod/usual": 2.5,
        "prod/two-engines": 1.75,  # The mean of its engines' lengths would be 2.
        "prod/old": 1.6,
        "prod/new": 2.5,
        "staging/usual": 1.9,
    },
    "Draft length by pod": {"prod/usual": 3, "prod/two-engines": 3, "prod/old": 3, "prod/new": 3, "staging/usual": 1.4},
    "Steps with a draft": dict.fromkeys(BUSY, 1) | {"prod/plain": 0, "staging/usual": 0.25},
    "Accepted length by position": positions("prod/chat", 280 / 500, 130 / 500, 40 / 500)
    | positions("prod/chat-upgrading", 140 / 300, 90 / 300, 40 / 300)
    | positions("staging/chat", 0.7, 0.2, 0),
    "Acceptance by position": positions("prod/chat", 280 / 500, 130 / 500, 40 / 500)
    | positions("prod/chat-upgrading", 0.8, 0.5, 0.2)
    | positions("staging/chat", 0.7, 20 / 40),
    "Output tokens per second": {
        "prod/chat": 252 + 252 + 456,
        "prod/chat-upgrading": 162 + 162 + 252,
        "prod/adopted": 102,
        "staging/chat": 492,
        "staging/unused": 0,
    },
    "Prompt tokens per second": {
        "prod/chat": 1000,
        "prod/chat-upgrading": 600,
        "prod/adopted": 200,
        "staging/chat": 200,
        "staging/unused": 0,
    },
    "Finished requests per second": {
        "prod/chat stop": 8,
        "prod/chat length": 2,
        "prod/chat-upgrading stop": 6,
        "prod/adopted stop": 2,
        "staging/chat stop": 2,
    },
    # Of prod/chat's ten requests, four are in the bucket from 0.25 to 0.5 s, and six in that up to 0.75 s.
    "Time to first token": percentiles(ONE_BUCKET, 0.375, 0.4875)
    | percentiles(["prod/chat"], 0.5 + 0.25 * 1 / 6, 0.5 + 0.25 * 5.5 / 6),
    "Time per output token": {
        "prod/chat": (2.5 + 2.5 + 15) / (250 + 250 + 450),
        "prod/chat-upgrading": 7.5 / (160 + 160 + 250),
        "prod/adopted": 0.02,
        "staging/chat": 10 / 490,
    },
    "Time for a whole request": percentiles(ONE_BUCKET, 3.75, 4.875)
    | percentiles(["prod/chat"], 5 + 5 * 1 / 6, 5 + 5 * 5.5 / 6),
    "Running requests": dict.fromkeys(ANSWERING, 0) | dict.fromkeys(BUSY, 4) | {"prod/two-engines": 16, "prod/old": 8},
    "Waiting requests": dict.fromkeys(ANSWERING, 0) | {"prod/two-engines": 4},
    "KV cache in use": dict.fromkeys(ANSWERING, 0) | dict.fromkeys(BUSY, 0.25) | {"prod/two-engines": 0.9},
    "Preemptions per second": dict.fromkeys(ANSWERING, 0) | {"prod/two-engines": 0.75},
    "Prefix cache hit rate": dict.fromkeys(BUSY, 0.25) | {"prod/two-engines": 0.1},
}


@pytest.fixture(scope="module")
def viewer(cpu_server, tmp_path_factory):
    page, history = real_samples(cpu_server), []
    for pod, (recipe, engines, gate) in FLEET.items():
        series = [each for number, engine in enumerate(engines) for each in engine.series(page, number)]
        history += pod_history(pod, labels_of(recipe, **SITES.get(recipe, {})), series, gate)
    # Neither another team's server nor a second monitor of one of ours may count.
    for pod in ("others/vllm", "prod/usual"):
        history += pod_history(pod, {"job": "their-monitor"}, list(CROWDED.series(page, 0)))
    with prometheus_holding(history, tmp_path_factory.mktemp("prometheus")) as prometheus:
        yield Viewer(prometheus, NOW)


@pytest.mark.parametrize("title", sorted(PANELS.keys() | EXPECTED.keys()))
def test_a_panel_shows_the_expected_lines_and_no_others(viewer, title):
    assert title in EXPECTED, "Give the new panel its expected values."
    assert viewer.panel(title) == pytest.approx(EXPECTED[title])
    assert all(viewer.lines(target) for target in PANELS[title]["targets"])


def test_the_variables_list_what_is_scraped(viewer):
    assert {name: viewer.options(name) for name in VARIABLES} == OPTIONS
    assert viewer.choosing(namespace=["staging"]).options("recipe") == ["chat", "unused"]
    assert viewer.choosing(namespace=["staging", "trial"]).options("recipe") == ["chat", "first", "unused"]


@pytest.mark.parametrize(
    ("namespaces", "recipes", "counts"),
    [
        (["prod"], ["chat"], [2, 1, 2]),
        (["staging"], ["chat", "adopted"], [1, 0, 1]),
        (["prod", "trial"], ["chat-upgrading", "adopted", "first"], [3, 1, 1]),
        (["trial"], ["first"], [0, 1, 0]),
    ],
)
def test_a_choice_narrows_every_panel(viewer, namespaces, recipes, counts):
    kept = {f"{namespace}/{recipe}" for namespace in namespaces for recipe in recipes}
    kept |= {pod for pod, (recipe, *_) in FLEET.items() if pod.split("/")[0] in namespaces and recipe in recipes}
    expected = {
        title: {legend: value for legend, value in lines.items() if legend.split()[0] in kept}
        for title, lines in EXPECTED.items()
    }
    expected |= {
        title: {"pods": count} for title, count in zip(["Up", "Starting or down", "Held"], counts, strict=True)
    }
    narrowed = viewer.choosing(namespace=namespaces, recipe=recipes)
    for title in PANELS:
        assert narrowed.panel(title) == pytest.approx(expected[title]), title


def test_where_nothing_is_scraped_no_panel_claims_a_zero(viewer):
    unscraped = viewer.choosing(recipe=["without-monitoring"])
    assert [title for title in PANELS if unscraped.panel(title)] == []


def test_the_figures_of_a_real_request_are_those_of_its_reply(cpu_server, tmp_path):
    """The counters grow every second by what one request added to them."""
    body = {"prompt": "One, two, three, four,", "max_tokens": 12, "temperature": 0, "ignore_eos": True}
    headers = {"Authorization": f"Bearer {cpu_server.api_key}", "Content-Type": "application/json"}
    request = Request(f"{cpu_server.url}/v1/completions", json.dumps(body).encode(), headers)
    before = {(name, str(labels)): value for name, labels, value, *_ in real_samples(cpu_server)}
    with open_directly(request, timeout=300) as response:
        reply = json.load(response)
    growth = {(name, str(labels)): (labels, value) for name, labels, value, *_ in real_samples(cpu_server)}
    series = [(key[0], labels, 0, value - before.get(key, 0)) for key, (labels, value) in growth.items()]
    length = reply["metrics"]["speculative_decoding"]["mean_acceptance_length"]
    (decoding,) = [seconds for name, _, _, seconds in series if name == "vllm:request_decode_time_seconds_sum"]

    with prometheus_holding(pod_history("ml/real", labels_of("real"), series), tmp_path) as prometheus:
        shown = {title: Viewer(prometheus, NOW).panel(title) for title in PANELS}

    assert length > 1
    assert shown["Accepted length by pod"] == pytest.approx({"ml/real": length})
    assert 1 + sum(shown["Accepted length by position"].values()) == pytest.approx(length)
    assert shown["Steps with a draft"] == pytest.approx({"ml/real": 1})
    assert shown["Output tokens per second"] == pytest.approx({"ml/real": 12})
    assert shown["Prompt tokens per second"] == pytest.approx({"ml/real": reply["usage"]["prompt_tokens"]})
    assert shown["Finished requests per second"] == pytest.approx({"ml/real length": 1})
    assert shown["Time per output token"] == pytest.approx({"ml/real": decoding / 11})
    assert [title for title, lines in shown.items() if not lines] == []
