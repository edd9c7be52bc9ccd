"""Advice and comments must be true of the case in which they appear."""

import shutil
import ssl
import subprocess

import pytest

from specrecipe.verify.recipe_update import Destination
from specrecipe.yaml_text import yaml_text
from tests.support.script import Script
from tests.support.scripted_vllm import ScriptedVllm, serve, serve_application
from tests.support.smoke_recipes import scripted_recipe

SKIP = ["known-answers", "long-prompt", "audit", "structured-output"]
PUBLISHED = "  # 25% under the lowest published, 3.97"
FLOOR = ("smoke", "expect", "min_accepted_length")


@pytest.mark.parametrize("method", ["eagle3", "ngram", "suffix"])
def test_only_a_method_with_a_drafter_gets_advice_about_it(smoke, method):
    speculation = {"method": method} | ({} if method == "eagle3" else {"drafter": None})
    floors = {"min_accepted_length": 3.5, "min_acceptance_rate": 0.9}
    load = {"concurrency": [1, 8], "requests": 8, "max_rounds": 1, "skip": SKIP, "expect": floors}
    server = {"max_model_len": 2048, "acceptance_when_batched": 0.15, "step_seconds": 0.001}
    run = smoke(server=server, speculation=speculation, smoke=load)
    for check in (run.check("context"), run.check("batching"), *(run.check(key, 8) for key in floors)):
        assert (check.status, "drafter" in check.remedy) == ("fail", method == "eagle3"), check


@pytest.mark.skipif(shutil.which("openssl") is None, reason="openssl is not on the PATH")
def test_an_untrusted_certificate_is_not_blamed_on_a_slow_start(smoke_at, tmp_path):
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=demo -keyout key -out crt"
    subprocess.run(["openssl", *request.split()], cwd=tmp_path, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "crt", tmp_path / "key")
    with serve_application(ScriptedVllm(Script()).application(), tls) as url:
        run = smoke_at(url, "--wait", "0")
    assert (run.exit_code, run.result.fault) == (3, "unreachable")
    assert "its TLS certificate is not trusted (self" in run.check("unreachable").message
    assert "SSL_CERT_FILE" in run.stdout
    assert "--wait" not in run.stdout


def test_https_to_a_plain_server_is_not_blamed_on_a_slow_start(smoke_at, cli):
    with serve() as server:
        url = server.url.replace("http://", "https://")
        run, observed = smoke_at(url, "--wait", "0"), cli("observe", url)
    assert (run.exit_code, run.result.fault) == (3, "unreachable")
    assert "the TLS handshake failed" in run.check("unreachable").message
    assert run.check("unreachable").remedy.startswith("If the server does not use TLS, start the address with http://.")
    assert run.check("unreachable").remedy in observed.stderr


def recipe_text(floor):
    return f"{yaml_text([scripted_recipe({'skip': SKIP})])}  expect:\n    min_accepted_length: {floor}\n"


def test_a_measured_floor_loses_the_comment_about_published_figures(cli, write_recipe):
    recipe = write_recipe(recipe_text(f"1.1{PUBLISHED}"))
    with serve() as server:
        ran = cli("smoke", recipe, "--url", server.url, "--write-floors")
    assert "Wrote min_accepted_length" in ran.stderr
    assert "published" not in recipe.read_text()


@pytest.mark.parametrize("codec", ["utf-8", "utf-16-le", "utf-16-be"])
def test_nothing_but_that_comment_is_removed(tmp_path, codec):
    def saved(floor):
        return f"\ufeff# Ours.\n{recipe_text(floor)}".replace("\n", "\r\n").encode(codec)

    recipe = tmp_path / "recipe.yaml"
    recipe.write_bytes(saved(f"1.1{PUBLISHED}"))
    Destination(recipe, []).write({FLOOR: 2.5})
    assert recipe.read_bytes() == saved("2.5")


def test_the_comment_stays_while_its_floor_does(write_recipe, tmp_path):
    recipe, site = write_recipe(recipe_text(f"1.1{PUBLISHED}")), tmp_path / "site.yaml"
    Destination(recipe, []).write({("smoke", "expect", "min_tokens_per_second"): 100})
    Destination(recipe, [site], site).write({FLOOR: 2.5})
    assert f"1.1{PUBLISHED}" in recipe.read_text()
