import json
import socket
from contextlib import contextmanager
from pathlib import Path

import pytest
from aiohttp import web

from tests.support.metric_pages import FADING, observed, page
from tests.support.releases import RELEASED
from tests.support.scripted_vllm import serve_application

SAVED = Path(__file__).with_name("observation-format-1.json")
FLEET = [page(FADING, started=at, batch=16) for at in (1, 2)] + [page([0.2, 0.1, *[0] * 5], started=3, batch=16)]


@contextmanager
def serving(*answers):
    """Gives these pages or statuses in turn, and then the last one again."""
    requests = []

    async def answer(request):
        requests.append((request.method, request.path, request.headers.get("Authorization")))
        now = answers[min(len(requests), len(answers)) - 1]
        return web.Response(text=now) if isinstance(now, str) else web.Response(status=now, headers={"Location": "/x"})

    application = web.Application()
    application.router.add_route("*", "/{path:.*}", answer)
    with serve_application(application) as url:
        yield url, requests


@pytest.mark.parametrize("form", ["http://{}", "http://{}/metrics", "http://{}/v1/", "{}"])
def test_a_server_gets_one_get_of_its_metrics(form, cli, monkeypatch):
    monkeypatch.setenv("VLLM_API_KEY", "key-of-the-test")
    with serving(page(FADING)) as (url, requests):
        found = observed(cli, form.format(url.removeprefix("http://")), url)
    assert requests == [("GET", "/metrics", "Bearer key-of-the-test")]
    assert (found["shorten_to"], found["replicas"][0]["name"]) == (3, url)


def test_an_interval_counts_between_two_readings_and_sees_a_restart(cli):
    with (
        serving(page([0.9], 1000), page([0.7], 2000)) as (steady, _),
        serving(page([0.9], 1000, started=1), page([0.7], 2000, started=2)) as (restarted, _),
    ):
        found = observed(cli, steady, restarted, "--interval", 0.01)
    assert [(each["acceptance_by_position"], each["since_start"]) for each in found["replicas"]] == [
        ([0.5], False),
        ([0.7], True),
    ]
    assert f"{restarted} started again" in found["notes"][0]


def test_a_saved_reading_is_continued_by_its_server(cli, save):
    with serving(page([0.7], 2000, started=1)) as (url, _):
        found = observed(cli, url, *save(page([0.9], 1000, started=1)))
    assert (found["acceptance_by_position"], found["notes"]) == ([0.5], [])


@pytest.mark.parametrize(
    ("answer", "says"),
    [
        (401, "VLLM_API_KEY"),
        (302, "Redirects are not followed"),
        (503, "status 503"),
        ("<html>", "--disable-log-stats"),
    ],
)
def test_a_server_that_gives_no_counters_gives_no_verdict(answer, says, cli):
    with serving(answer) as (url, requests):
        run = cli("observe", url)
    assert (run.exit_code, run.stdout, len(requests)) == (3, "", 1)
    assert says in run.stderr


def test_a_server_that_is_down_does_not_hide_the_others(cli):
    with socket.socket() as closed, serving(page()) as (url, _):
        closed.bind(("127.0.0.1", 0))
        found = observed(cli, url, f"127.0.0.1:{closed.getsockname()[1]}", exit_code=3)
    assert [replica["name"] for replica in found["replicas"]] == [url]
    assert "connection refused" in found["notes"][0]


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        (["missing.txt"], "missing.txt cannot be read"),
        (["0.txt", "--method", "eagel"], "not a speculative method"),
        (["0.txt", "--interval", "5"], "needs the URL"),
        (["0.txt", "--interval", "nan"], "must be above 0"),
        (["0.txt", "--out", "0.txt"], "would be overwritten"),
    ],
)
def test_wrong_usage(arguments, says, cli, save):
    save(page())
    run = cli("observe", *arguments)
    assert run.exit_code == 2
    assert says in run.stderr


def test_standard_input_and_vllms_own_names_for_mtp(cli):
    run = cli("observe", "-", "--method", "deepseek_mtp", "--format", "json", stdin=page(FADING))
    assert json.loads(run.stdout)["method"] == "mtp"


def test_what_the_user_reads_and_report_shows_again(cli, save, snapshot):
    shown = cli("observe", *save(*FLEET), "--out", "observed.json").stdout
    assert shown == snapshot
    assert cli("report", "observed.json").stdout == shown
    assert json.loads(Path("observed.json").read_text()).keys() >= json.loads(SAVED.read_text()).keys()


@pytest.mark.parametrize("form", ["text", "markdown", "html"])
@pytest.mark.parametrize("others", [[], [RELEASED / "project" / "chat-on.json"]], ids=["alone", "beside a result"])
def test_a_saved_observation_opens_in_every_report(form, others, cli):
    run = cli("report", SAVED, *others, "--format", form, "--gpu-hour-price", 2)
    assert run.exit_code == 0
    for text in (
        "Shorten the proposal from 7 to 3",
        "2.txt (stands out)",
        "needs a baseline",
        "No cost is shown for observed",
    ):
        assert text in run.stdout
    assert ("Verdicts" in run.stdout) == bool(others)


@pytest.mark.parametrize(
    ("change", "says"), [({"observation_format": 2}, "Upgrade specrecipe"), ({"replicas": 1}, "damaged. replicas")]
)
def test_an_observation_that_cannot_be_opened(change, says, cli, save):
    run = cli("report", *save(json.dumps(json.loads(SAVED.read_text()) | change)))
    assert run.exit_code == 2
    assert says in run.stderr
