import os
import subprocess
import sys

from specrecipe.recipe import load_recipe
from specrecipe.report.loading import load_saved
from tests.support.real_servers import CPU_RECIPE


def test_a_killed_run_resumes_and_ends_in_a_recommendation_and_a_report(lab, cli, tmp_path):
    """Three launches, and the first moment of one more."""
    recipe, folder = tmp_path / "cpu.yaml", tmp_path / "run"
    recipe.write_text(f"recipe: 1\nextends: {CPU_RECIPE}\n")
    command = [sys.executable, "-m", "specrecipe", "tune", recipe, "--launch", "local", "--out", folder, "--write"]
    options = {"env": os.environ | {"PATH": f"{lab.bin}{os.pathsep}{os.environ['PATH']}"}, "text": True}

    with subprocess.Popen(command, stderr=subprocess.PIPE, **options) as first:
        log = ""
        for line in first.stderr:
            log += line
            if "Waiting for" in line and "Launch 3" in log:
                first.kill()
    assert first.returncode == -9, log
    saved = {path: path.read_bytes() for path in (folder / "trials").iterdir()}
    assert len(saved) == 2

    second = subprocess.run(command, capture_output=True, **options)
    print(log, second.stderr, second.stdout, sep="\n")
    assert second.returncode == 0
    assert second.stderr.count("Starting vLLM") == 1
    assert all(path.read_bytes() == content for path, content in saved.items())

    (run,) = load_saved([folder]).values()
    assert [trial.failure for trial in run.trials] == [None, None]
    assert all(trial.result.levels[0].accepted_length.value > 1 for trial in run.trials)
    winner = run.result_of(run.recommendation.winner).deployment.speculation
    assert load_recipe(recipe).recipe.speculation.proposal_length == (winner.proposal_length if winner else 0)
    assert "Speedup against proposal length" in (folder / "report.html").read_text()
    assert cli("report", folder).stdout == second.stdout
