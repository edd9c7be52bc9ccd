"""What `distill --as job` prints. tests/real gives it to a real API server."""

import sys

import pytest
import yaml

from specrecipe.distill.job import job_for
from specrecipe.plan import build_plan
from specrecipe.recipe import load_recipe

JOB = {"image": "registry.example/distill:1", "claim": "training"}


@pytest.fixture
def printed(cli, write_recipe, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)

    def run(*flags, name="qwen3-8b-dflash", distill=None, **sections):
        recipe = {"recipe": 1, "extends": f"catalogue:{name}", "distill": {"job": JOB} | (distill or {}), **sections}
        return cli("distill", write_recipe(recipe, "chat"), "--as", "job", *flags)

    return run


def objects_of(result):
    assert result.exit_code == 0, result.stderr
    config_map, job = yaml.safe_load_all(result.stdout)
    return config_map["data"]["recipe.yaml"], job


def test_the_job(printed, snapshot):
    site = {"namespace": "ml", "secrets": {"hub_token": "hub"}, "cache": {"claim": "models"}}
    settings = {"workload": "/distill/traffic.jsonl", "batch_size": 8, "job": JOB | {"gpus": 4}}
    result = printed("--url", "chat:8000", distill=settings, kubernetes=site)

    assert result.stdout + result.stderr == snapshot


@pytest.mark.parametrize(
    ("name", "distill"),
    [
        ("qwen3-8b-eagle3", {"anchors": 64}),
        ("qwen3.6-27b-dflash", {}),
        ("gemma4-mtp", {"new_drafter": {"method": "dspark"}}),
    ],
)
def test_the_recipe_in_the_pod_asks_for_the_same_training(cli, printed, tmp_path, name, distill):
    smoke = {"workload": "code", "max_tokens": 99, "request": {"temperature": 0.6, "stop": None}}
    text, _ = objects_of(printed(name=name, distill=distill, smoke=smoke, target={"revision": "v2"}))
    (tmp_path / "pod").mkdir()
    (tmp_path / "pod/recipe.yaml").write_text(text)

    here, there = (job_for(build_plan(load_recipe(tmp_path / each)), None) for each in ("chat.yaml", "pod/recipe.yaml"))

    assert cli("lint", tmp_path / "pod/recipe.yaml").exit_code == 0
    assert (there.plan.argv, there.training_settings, there.prompts) == (
        here.plan.argv,
        here.training_settings,
        here.prompts,
    )
    assert there.request_for(here.prompts[0]) == here.request_for(here.prompts[0])


def test_what_the_recipe_suppresses_does_not_stop_the_pod(cli, write_recipe):
    text = "recipe: 1\nextends: catalogue:qwen3-8b-dflash\ndistill: {job: {image: i, claim: c}}\nvllm:\n  args:\n"
    recipe = write_recipe(f"{text}    from-a-plugin: 1  # specrecipe: ignore[unknown-flag] ours\n")

    in_pod, _ = objects_of(cli("distill", recipe, "--as", "job"))

    assert cli("lint", write_recipe(in_pod, "in-pod")).exit_code == 0


def test_it_keeps_the_sites_patch_but_no_sidecar_and_no_label_of_a_server(printed):
    patch = {"spec": {"priorityClassName": "low", "containers": [{"name": "logs", "image": "shipper"}]}}
    site = {"pod_patch": patch, "gate": True, "selector": {"app.kubernetes.io/name": "vllm"}}
    site["volumes"] = {"models": {"claim": "training", "path": "/models"}}

    _, job = objects_of(printed(kubernetes=site))

    pod = job["spec"]["template"]
    assert (pod["spec"]["priorityClassName"], len(pod["spec"]["containers"])) == ("low", 1)
    assert pod["metadata"]["labels"]["app.kubernetes.io/name"] != "vllm"
    claims = [each["persistentVolumeClaim"] for each in pod["spec"]["volumes"] if "persistentVolumeClaim" in each]
    assert claims == [{"claimName": "training"}]


def test_another_setting_makes_another_job(printed):
    runs = [printed(), printed(), printed(distill={"seed": 1}), printed("--out", "second")]

    assert len({objects_of(run)[1]["metadata"]["name"] for run in runs}) == 3


@pytest.mark.parametrize(
    ("flags", "changes", "words"),
    [
        ((), {"distill": {"job": {"claim": "c"}}}, "name it in distill.job.image"),
        ((), {"distill": {"job": {"image": "i"}}}, "in distill.job.claim"),
        ((), {"distill": {"workload": "traffic.jsonl"}}, "such as /distill/traffic.jsonl"),
        ((), {"distill": {"general_workload": "/data/other.jsonl"}}, "cannot see /data/other.jsonl"),
        ((), {"distill": {"workload": "/distill/../etc/rows.jsonl"}}, "cannot see"),
        ((), {"name": "gemma4-mtp"}, "Method mtp is not supported"),
        ((), {"name": "kimi-k2.5-dflash"}, "Each GPU needs a whole copy"),
        ((), {"name": "kimi-k2.5-eagle3"}, "uses MLA attention"),
        ((), {"name": "qwen3.6-27b-dflash", "speculation": {"drafter": "z-lab/Qwen3.8-27B-DFlash2"}}, "DFlash2Draft"),
        ((), {"distill": {"max_tokens": 4}}, "no room for a proposal"),
        ((), {"vllm": {"args": {"chat-template": "./chat.yaml"}}}, "cannot see ./chat.yaml"),
        (("--out", "/tmp/new"), {}, "not on its claim"),
        (("--device", "cuda:1"), {}, "Leave --device out"),
    ],
)
def test_a_job_that_could_not_work_is_refused(printed, flags, changes, words):
    result = printed(*flags, **changes)

    assert (result.exit_code > 0, result.stdout) == (True, "")
    assert words in result.stderr
