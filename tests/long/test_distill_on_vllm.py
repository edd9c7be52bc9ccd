import json

import pytest

from specrecipe.base.result import read_result
from tests.support.real_servers import CPU_RECIPE, rendered, serving, write_site

# vLLM finishes the proposal that crosses smoke.max_tokens, so responses that are K - 1 tokens longer
# hold exactly the proposals that it counts. The learning rate is rough, for a drafter that is plainly another.
RECIPE = f"""
recipe: 1
extends: {CPU_RECIPE}
smoke:
  requests: 5
  max_tokens: 8
  skip: [text, unchanged-output, known-answers, long-prompt, batching, decay]
  expect: null
distill: {{max_prompts: 7, max_tokens: 10, epochs: 2, batch_size: 1, learning_rate: 0.001, general_prompts: 0}}
"""


def test_vllm_serves_a_distilled_drafter_as_predicted_and_the_report_compares_it(lab, cli, tmp_path, monkeypatch):
    """Two launches."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", lab.search_path)
    recipe = tmp_path / "cpu.yaml"
    recipe.write_text(RECIPE)

    def run(*words):
        result = cli(*words)
        print(result.stderr, result.stdout)
        return result

    with serving(lab, rendered(cli, recipe, tmp_path / "k8s")) as server:
        assert run("smoke", recipe, "--url", server.url, "--out", "original.json").exit_code == 0
        assert "drafter: ./drafters/cpu" in run("distill", recipe, "--url", server.url).stdout
    run("distill", recipe, "--out", "drafters/without-server")
    site = write_site(tmp_path, speculation={"drafter": "./drafters/cpu"})
    assert run("lint", "--strict", recipe, "--site", site).exit_code == 0
    launched = run("smoke", recipe, "--site", site, "--launch", "local", "--no-baseline", "--out", "distilled.json")
    report = run("report", "original.json", "distilled.json", "--format", "markdown")

    assert launched.exit_code == 0
    drafters = tmp_path / "drafters"
    cached = map(json.loads, (drafters / ".distill/responses.jsonl").read_text().split())
    responses = [(each["prompt"], each["answer"]) for each in cached]
    assert sorted(responses[:7]) == sorted(responses[7:]), "the server and transformers wrote other tokens"
    outcome = json.loads((drafters / "cpu/distill.json").read_text())
    assert outcome["before"]["value"] != outcome["after"]["value"]
    for name, predicted in (("original.json", outcome["before"]), ("distilled.json", outcome["after"])):
        (level,) = read_result(tmp_path / name).levels
        assert level.accepted_length.value == pytest.approx(predicted["value"])
        assert f"{predicted['value']:.2f}" in report.stdout
