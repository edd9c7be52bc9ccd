import json
import os
import subprocess
import sys

from specrecipe.base.result import read_result
from specrecipe.recipe import load_recipe
from specrecipe.report.loading import load_saved
from specrecipe.tune.schedule import schedule_rows
from tests.support.real_servers import CPU_RECIPE, rendered, serving, tiny_recipe


def test_a_killed_run_resumes_and_ends_in_a_recommendation_and_a_report(lab, cli, tmp_path):
    """The baseline, a switching launch that is killed in its second pass, its remainder, and the winner's launch."""
    recipe, folder = tmp_path / "cpu.yaml", tmp_path / "run"
    recipe.write_text(f"recipe: 1\nextends: {CPU_RECIPE}\ntune: {{proposal_lengths: 2-4}}\n")
    command = [sys.executable, "-m", "specrecipe", "tune", recipe, "--launch", "local", "--out", folder, "--write"]
    options = {"env": os.environ | {"PATH": lab.search_path}, "text": True}

    with subprocess.Popen(command, stderr=subprocess.PIPE, **options) as first:
        log = ""
        for line in first.stderr:
            log += line
            if ", length" in line and list(folder.glob("switching/*.json")):
                first.kill()
    assert first.returncode == -9, log
    saved = {path: path.read_bytes() for path in (folder / "trials").iterdir()}
    (race,) = folder.glob("switching/*.json")
    (opening,) = json.loads(race.read_text())["heats"]
    assert (len(saved), sorted(opening["heat"]["lengths"])) == (1, [2, 3, 4])

    second = subprocess.run(command, capture_output=True, **options)
    print(log, second.stderr, second.stdout, sep="\n")
    assert second.returncode == 0
    assert "the rest of its timings" in second.stderr
    assert all(path.read_bytes() == content for path, content in saved.items())
    first_heat, *later_heats = json.loads(race.read_text())["heats"]
    assert (first_heat, bool(later_heats)) == (opening, True)

    (run,) = load_saved([folder]).values()
    assert [(trial.switched, trial.failure) for trial in run.trials][:3] == [(True, None)] * 3
    assert not run.is_unconfirmed
    assert all(trial.result.levels[0].accepted_length.value > 1 for trial in run.trials)
    winner = run.result_of(run.recommendation.winner).deployment.speculation
    assert load_recipe(recipe).recipe.speculation.proposal_length == (winner.proposal_length if winner else 0)
    assert "Speedup against proposal length" in (folder / "report.html").read_text()
    assert cli("report", folder).stdout == second.stdout


def test_vllm_follows_the_schedule_that_tune_writes(cli, lab, write_recipe, tmp_path):
    levels = (1, 2, 4)
    speculation = {"method": "mtp", "proposal_length": 3, "schedule": schedule_rows(levels, (3, 1, 0))}
    smoke = {"requests": 4, "max_tokens": 24, "concurrency": list(levels), "request": {"ignore_eos": True}}
    smoke |= {"skip": ["text", "known-answers", "long-prompt"]}
    recipe = write_recipe(tiny_recipe(lab, "mimo", speculation, smoke=smoke))
    with serving(lab, rendered(cli, recipe, tmp_path / "k8s")) as server:
        ran = cli("smoke", recipe, "--url", server.url, "--out", tmp_path / "result.json")
    print(ran.stdout)
    checks = read_result(tmp_path / "result.json").checks
    assert {each.concurrency: each.status for each in checks if each.name == "schedule"} == dict.fromkeys(
        levels, "pass"
    )


def test_a_draft_models_row_of_length_1_is_not_failed_for_vllms_miscount(cli, lab, write_recipe, tmp_path):
    speculation = {"method": "draft_model", "drafter": "qwen3", "proposal_length": 3}
    speculation["schedule"] = schedule_rows((1, 2), (1, 3))
    smoke = {"requests": 2, "max_tokens": 8, "concurrency": [1], "request": {"ignore_eos": True}}
    smoke |= {"skip": ["text", "known-answers", "long-prompt", "audit", "structured-output"]}
    recipe = write_recipe(tiny_recipe(lab, "qwen3", speculation, smoke=smoke))
    with serving(lab, rendered(cli, recipe, tmp_path / "k8s")) as server:
        cli("smoke", recipe, "--url", server.url, "--out", tmp_path / "result.json")
    result = read_result(tmp_path / "result.json")
    drafts = result.levels[0].samples[0].drafts
    assert drafts.proposed == 3 * drafts.steps
    assert [check.status for check in result.checks if check.name == "schedule"] == ["skip"]
