import json
import socket

import pytest
from aiohttp import web

from specrecipe.verify.kubernetes.connection import connect
from tests.support.cluster import GEMMA
from tests.support.scripted_vllm import serve_application


def kubeconfig(server, current="one"):
    contexts = [{"name": name, "context": {"cluster": "c", "user": "u", "namespace": name}} for name in ("one", "two")]
    clusters, users = [{"name": "c", "cluster": {"server": server}}], [{"name": "u", "user": {"token": "t0ken"}}]
    return json.dumps({"clusters": clusters, "users": users, "contexts": contexts, "current-context": current})


def test_the_context_supplies_the_namespace(tmp_path, monkeypatch):
    path = tmp_path / "config"
    path.write_text(kubeconfig("http://127.0.0.1:1", current=""))
    monkeypatch.setenv("KUBECONFIG", f"{tmp_path / 'absent'}:{path}")
    assert connect(None, "two")[1] == "two"


@pytest.mark.parametrize(
    ("text", "flags", "said"),
    [
        (None, [], "There is no kubeconfig"),
        ("", [], "cannot be used"),
        ("just text", [], "cannot be used"),
        ("token: [t0ken", [], "not valid YAML"),
        (kubeconfig("http://127.0.0.1:1"), ["--context", "three"], "--context: one, two"),
        (kubeconfig("http://127.0.0.1:1", current=""), [], "no current context"),
    ],
)
def test_an_unusable_kubeconfig_is_wrong_usage(cli, tmp_path, text, flags, said):
    path = tmp_path / "config"
    if text is not None:
        path.write_text(text)
    result = cli("smoke", GEMMA, "--launch", "kubernetes", "--kubeconfig", path, *flags)
    assert (result.exit_code, said in result.stderr, "t0ken" in result.stderr) == (2, True, False), result.stderr


def test_a_cluster_that_does_not_answer_gives_no_verdict(cli, tmp_path):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        (tmp_path / "config").write_text(kubeconfig(f"http://127.0.0.1:{reserved.getsockname()[1]}"))
        result = cli("smoke", GEMMA, "--launch", "kubernetes", "--kubeconfig", tmp_path / "config")
    assert (result.exit_code, "out of reach" in result.stderr) == (3, True)


@pytest.mark.parametrize(("status", "said"), [(200, "not from Kubernetes"), (401, "Log in"), (503, "out of reach")])
def test_a_login_page_or_a_refusal_gives_no_verdict(cli, tmp_path, status, said):
    async def answer(_):
        return web.Response(status=status, text="<html>")

    application = web.Application()
    application.router.add_route("*", "/{path:.*}", answer)
    with serve_application(application) as url:
        (tmp_path / "config").write_text(kubeconfig(url))
        result = cli("smoke", GEMMA, "--launch", "kubernetes", "--kubeconfig", tmp_path / "config")
    assert (result.exit_code, said in result.stderr) == (3, True), result.stderr
