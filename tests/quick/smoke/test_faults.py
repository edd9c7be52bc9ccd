import pytest
from aiohttp import web

from specrecipe.verify.local import free_port
from tests.support.scripted_vllm import serve, serve_application

WARM_UP = 2
KEY = "s3cret-of-the-test"


@pytest.mark.parametrize(
    ("fault", "exit_code", "name", "words"),
    [
        (400, 1, "bad-request", "answered 400 to math.txt, line"),
        (401, 3, "api-key", "answered 401"),
        (404, 3, "address", "answered 404"),
        (429, 3, "rate-limit", "answered 429"),
        (500, 1, "server-error", "answered 500"),
        (503, 3, "unavailable", "answered 503"),
        ("cut", 1, "connection", "cut short"),
        ("error", 1, "stream", "EngineCore encountered an issue"),
        ("abort", 1, "stream", "'abort'"),
        ("junk", 1, "stream", "<html>"),
        ("no-usage", 3, "stream", "cannot be counted"),
    ],
)
def test_a_fault_ends_the_run_and_keeps_what_was_measured(smoke, fault, exit_code, name, words):
    run = smoke(server={"fault": fault, "fault_after": 1 + 4}, smoke={"concurrency": 1})
    assert (run.exit_code, run.result.fault) == (exit_code, name)
    assert words in run.check(name).message
    assert run.check(name).remedy in run.stdout
    assert run.result.levels[0].requests == 4
    assert run.result.levels[0].accepted_length.value > 1


@pytest.mark.parametrize("fault", ["hang", "keepalive"])
def test_a_hang_ends_at_the_stall_timeout(smoke, fault):
    run = smoke(server={"fault": fault, "fault_after": WARM_UP + 3, "fault_times": 1}, smoke={"stall_timeout": 1})
    assert (run.exit_code, run.result.fault) == (1, "hang")
    assert "no token for 1 s" in run.stdout
    assert run.result.levels[0].requests == 5


def test_a_refused_connection_gives_no_verdict(smoke_at):
    run = smoke_at(f"http://127.0.0.1:{free_port()}", "--wait", "0.1")
    assert run.exit_code == 3
    assert "not ready within 0.1 s: connection refused" in run.stdout


def test_a_dead_engine_gives_no_verdict(smoke):
    run = smoke("--wait", "0", server={"health": 503})
    assert run.exit_code == 3
    assert "/health answered 503" in run.stdout


@pytest.mark.parametrize("status", [429, 503])
def test_a_passing_refusal_is_retried(smoke, status):
    run = smoke(server={"fault": status, "fault_after": 4, "fault_times": 2})
    assert run.exit_code == 0
    assert run.result.levels[0].requests == 6
    assert run.check("retries").message.startswith("2 refusals")


@pytest.mark.parametrize("per_request", [True, False])
@pytest.mark.parametrize("when", [WARM_UP + 3, WARM_UP + 6 + 2])
def test_a_restart_fails(smoke, per_request, when):
    script = {"fault": "restart", "fault_after": when, "fault_times": 1, "per_request_statistics": per_request}
    run = smoke(server=script)
    assert (run.exit_code, run.result.fault) == (1, "restart")
    assert run.result.levels


def test_a_failure_outranks_no_verdict(smoke):
    run = smoke(server={"version": "0.34.0", "fault": 503})
    assert run.exit_code == 1
    assert [check.status for check in run.result.problems] == ["fail", "undecided"]


def test_the_api_key_comes_from_the_environment(smoke, monkeypatch):
    run = smoke(server={"api_key": KEY})
    assert run.exit_code == 3
    assert run.check("api-key").remedy.startswith("No key was sent. Set VLLM_API_KEY")
    monkeypatch.setenv("VLLM_API_KEY", "another-key")
    assert smoke(server={"api_key": KEY}).check("api-key").remedy.startswith("The server refused the key.")
    monkeypatch.setenv("VLLM_API_KEY", f"{KEY}\n")
    assert smoke(server={"api_key": KEY}).exit_code == 0


def test_a_key_that_the_server_echoes_is_never_shown(smoke, monkeypatch, tmp_path):
    monkeypatch.setenv("VLLM_API_KEY", KEY)
    run = smoke("--junit", tmp_path / "junit.xml", server={"fault": 400})
    assert "Bearer ***" in run.stdout
    assert KEY not in run.stdout + run.stderr + run.result.to_json() + (tmp_path / "junit.xml").read_text()


def test_the_key_follows_no_redirect_and_no_proxy(smoke_at, monkeypatch):
    with serve() as elsewhere:

        async def redirect(request):
            raise web.HTTPTemporaryRedirect(elsewhere.url + request.path)

        application = web.Application()
        application.router.add_route("*", "/{path:.*}", redirect)
        monkeypatch.setenv("VLLM_API_KEY", KEY)
        monkeypatch.setenv("http_proxy", elsewhere.url)
        with serve_application(application) as url:
            run = smoke_at(url)
    assert (run.exit_code, run.result.fault) == (3, "address")
    assert elsewhere.headers == []


@pytest.mark.parametrize("page", ["<html>Welcome</html>", "[]", '{"data": 3}', '{"data": []}'])
def test_a_server_that_is_not_vllm(smoke_at, page):
    async def answer(_):
        return web.Response(text=page)

    application = web.Application()
    application.router.add_route("*", "/{path:.*}", answer)
    with serve_application(application) as url:
        run = smoke_at(url)
    assert run.exit_code == 3
    assert "root URL of a vLLM server" in run.stdout


def test_a_key_that_is_part_of_the_models_name_breaks_nothing(smoke, monkeypatch):
    monkeypatch.setenv("VLLM_API_KEY", "test")
    run = smoke(server={"model": "org/test-model", "api_key": "test"}, target={"model": "org/test-model"})
    assert (run.exit_code, run.result.server.model) == (0, "org/test-model")
