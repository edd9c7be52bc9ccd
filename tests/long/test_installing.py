"""What is committed, installed as a user would install it, and used far from the checkout."""

import os
import subprocess
import sys

import pytest

from tests.support.paths import ROOT

RECIPE = "recipe: 1\nextends: catalogue:gemma4-mtp\n"


def run(*command, cwd, **options):
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, **{"check": True, **options})


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_installed_copy_has_its_templates_and_data(origin, tmp_path):
    run(sys.executable, "-m", "venv", "venv", cwd=tmp_path)
    pip, specrecipe = tmp_path / "venv/bin/pip", tmp_path / "venv/bin/specrecipe"
    if origin == "wheel":
        run(pip, "wheel", "--no-deps", ROOT, cwd=tmp_path)
    run(pip, "install", "--no-compile", next(tmp_path.glob("*.whl"), f"git+{ROOT.as_uri()}"), cwd=tmp_path)

    (tmp_path / "gemma4-mtp.yaml").write_text(RECIPE)
    run(specrecipe, "render", "gemma4-mtp.yaml", cwd=tmp_path)
    assert run("diff", "-r", "-x__pycache__", "k8s/gemma4-mtp", ROOT / "k8s/gemma4-mtp", cwd=tmp_path).stdout == ""
    (tmp_path / "new.yaml").write_text(run(specrecipe, "init", "Qwen/Qwen3-8B", "--gpu", "MI300X", cwd=tmp_path).stdout)
    assert "Checked 1 recipe" in run(specrecipe, "lint", "new.yaml", cwd=tmp_path).stderr


def test_the_pre_commit_hooks_catch_stale_output(cli, write_recipe, tmp_path):
    project = tmp_path / "project"
    recipe = write_recipe(RECIPE, "project/recipes/chat.yaml")
    revision = run("git", "rev-parse", "HEAD", cwd=ROOT).stdout.strip()
    hooks = [{"id": "specrecipe-lint"}, {"id": "specrecipe-render-check"}]
    write_recipe({"repos": [{"repo": str(ROOT), "rev": revision, "hooks": hooks}]}, "project/.pre-commit-config.yaml")
    run("git", "init", "-q", cwd=project)

    def outcomes():
        env = os.environ | {"PRE_COMMIT_HOME": str(tmp_path / "cache")}
        output = run(sys.executable, "-m", "pre_commit", "run", "--all-files", cwd=project, env=env, check=False).stdout
        return [line.rpartition(".")[2] for line in output.splitlines() if line.startswith("specrecipe ")]

    assert outcomes() == ["Passed", "Failed"]
    cli("render", recipe, "--out", project / "k8s")
    assert outcomes() == ["Passed", "Passed"]
    recipe.write_text(RECIPE + "hardwear: {}")
    assert outcomes() == ["Failed", "Failed"]
