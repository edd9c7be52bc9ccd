"""One attempt of the gate, with the settings that a recipe renders, against the scripted server."""

import json
from pathlib import Path

import pytest

from specrecipe.base.errors import InputError
from specrecipe.base.events import ignore
from specrecipe.base.gate_protocol import SETTINGS_VARIABLE
from specrecipe.probe import output
from specrecipe.probe.gate_attempt import judge_pod
from specrecipe.render.kubernetes import notes
from tests.support.gate_files import gate_container, gated_plan, variables_of
from tests.support.scripted_vllm import serve
from tests.support.smoke_fixtures import no_api_key  # noqa: F401

FIRST_FORMAT = variables_of(json.loads(Path(__file__).with_name("pod-format-1.json").read_text()))
OFF = {"method": "none"}
FLOOR = {"expect": {"min_accepted_length": 2.2}}


@pytest.fixture
def gate(write_recipe):
    def run(server=None, **recipe):
        variables = variables_of(gate_container(gated_plan(write_recipe, **recipe)))
        with serve(**(server or {})) as run.server:
            return judge_pod(run.server.url, variables, ignore)

    return run


def statuses(result):
    return {check.name: check.status for check in result.checks}


def problems(result):
    return [check.name for check in result.problems]


def test_a_healthy_pod_passes_every_check_and_its_speed_is_only_logged(gate):
    result = gate(smoke={"expect": {"min_accepted_length": 2.2, "min_tokens_per_second": 1e9}})
    checks = ["model", "version", "context", "proposal-length", "speculation", "min_accepted_length", "text", "audit"]
    assert (result.verdict, statuses(result)) == ("pass", dict.fromkeys(checks, "pass"))
    assert result.levels[0].tokens_per_second.value > 0
    assert result.audit.audited_tokens == result.audit.tokens


@pytest.mark.parametrize(
    ("server", "check"),
    [
        ({"model": "org/other", "served_name": "org/target"}, "model"),
        ({"served_name": "other"}, "model"),
        ({"version": "0.34.0"}, "version"),
        ({"max_model_len": 2048}, "context"),
        ({"proposal_length": 4}, "proposal-length"),
        ({"proposal_length": 0}, "speculation"),
        ({"drafts_up_to_running": 1}, "speculation"),
        ({"acceptance": 0.3}, "min_accepted_length"),
        ({"acceptance_when_batched": 0.2}, "min_accepted_length"),
        ({"output": "garbled"}, "text"),
        ({"output": "corrupt", "spoilt_share": 0.03}, "audit"),
        ({"output": "corrupt", "spoilt_from_running": 8}, "audit"),
        ({"fault": "cut", "fault_after": 4}, "connection"),
        ({"fault": 500}, "server-error"),
    ],
)
def test_a_broken_pod_fails(gate, server, check):
    result = gate(server, smoke=FLOOR)
    assert (result.verdict, check in problems(result)) == ("fail", True)


@pytest.mark.parametrize(("later_share", "verdict"), [(0, "pass"), (0.1, "fail")])
def test_a_doubtful_audit_is_settled_with_more_answers(later_share, verdict):
    def on_event(event):
        if "More plain" in str(event):
            server.script.spoilt_share = later_share

    with serve(output="corrupt", spoilt_share=0.002) as server:
        assert (judge_pod(server.url, FIRST_FORMAT, on_event).verdict, len(server.bodies)) == (verdict, 22)


def test_a_floor_inside_the_interval_passes_with_a_warning(gate):
    measured = gate().levels[0].accepted_length
    result = gate(smoke={"expect": {"min_accepted_length": (measured.value + measured.high) / 2}})
    assert (result.verdict, statuses(result)["min_accepted_length"]) == ("pass", "warn")
    assert gate(smoke={"expect": {"min_accepted_length": measured.high + 0.01}}).verdict == "fail"


@pytest.mark.parametrize(("output", "verdict"), [("sound", "pass"), ("corrupt", "fail"), ("garbled", "fail")])
def test_without_speculation_the_output_is_still_checked(gate, output, verdict):
    assert gate({"proposal_length": 0, "output": output}, speculation=OFF, smoke=FLOOR).verdict == verdict


@pytest.mark.parametrize("server", [{"api_key": "another"}, {"scoring": 503}, {"token_ids": False}])
def test_what_could_not_be_checked_gives_no_verdict(gate, server):
    assert gate(server).verdict == "undecided"


@pytest.mark.parametrize(
    ("server", "recipe", "note"),
    [
        ({"version": "0.35.1.dev7"}, {"vllm": {"version": "0.35.0", "image": "example.com/own:1"}}, "version"),
        (
            {"counters": False, "per_request_statistics": False},
            {"vllm": {"version": "0.35.0", "args": {"disable-log-stats": True}}, "smoke": FLOOR},
            "speculation",
        ),
        ({"refuses_logprobs": True}, {"vllm": {"version": "0.35.0", "args": {"max-logprobs": 0}}}, "audit"),
        ({"output": "corrupt"}, {"speculation": {"options": {"rejection_sample_method": "fly"}}}, "audit"),
        ({"output": "corrupt"}, {"smoke": {"skip": "audit"}}, "audit"),
    ],
)
def test_a_check_that_a_healthy_pod_could_not_pass_is_left_out_and_said(gate, write_recipe, server, recipe, note):
    assert gate(server, **recipe).verdict == "pass"
    assert f"The gate does not check {note}" in " ".join(notes(gated_plan(write_recipe, **recipe)))


@pytest.mark.parametrize(
    "recipe",
    [
        {"smoke": {"request": {"repetition_penalty": 1.05}}},
        {"smoke": {"concurrency": 1}},
        {
            "smoke": {"concurrency": 1},
            "vllm": {"version": "0.35.0", "args": {"max-num-seqs": 64, "num-gpu-blocks-override": 9}},
        },
    ],
    ids=["requests that cannot be audited", "no load", "no load, token by token"],
)
def test_a_real_batch_is_audited_whatever_the_recipe_sends(gate, recipe):
    assert problems(gate({"output": "corrupt", "spoilt_from_running": 6}, **recipe)) == ["audit"]
    assert gate(**recipe).verdict == "pass"
    assert sum(body["max_tokens"] for body in (*gate.server.bodies, *gate.server.scorings)) <= 2000


def test_a_floor_that_too_few_prompts_cannot_decide_excuses_no_useless_drafter(gate, tmp_path):
    (tmp_path / "own.txt").write_text("One?\nTwo?")
    assert gate({"acceptance": 0.02}, smoke=FLOOR | {"workload": "own.txt"}).verdict == "fail"


@pytest.mark.parametrize(("output", "verdict"), [("sound", "pass"), ("corrupt", "fail")])
def test_a_refused_prompt_on_a_volume_holds_no_healthy_pod(write_recipe, tmp_path, output, verdict):
    variables = variables_of(gate_container(gated_plan(write_recipe, FLOOR | {"workload": str(tmp_path / "own.txt")})))
    (tmp_path / "own.txt").write_text("One?\nTwo?\nThree?\n" + "word " * 5000)
    with serve(output=output) as server:
        result = judge_pod(server.url, variables, ignore)
    assert (result.verdict, statuses(result)["workload"]) == (verdict, "warn")


def test_a_server_that_refuses_the_prompts_in_its_own_template_fails(gate):
    assert problems(gate({"fault": 400, "fault_after": 2, "fault_times": 1}, smoke=FLOOR)) == ["bad-request"]


@pytest.mark.parametrize(
    ("schedule", "note"), [([[1, 12, 0], [13, 64, 3]], "drafting"), ([[1, 12, 3], [13, 64, 2]], "min_accepted_length")]
)
def test_what_a_schedule_keeps_beyond_the_gates_load_is_said(write_recipe, schedule, note):
    plan = gated_plan(write_recipe, {"expect": {"min_accepted_length": {16: 2}}}, speculation={"schedule": schedule})
    assert f"The gate does not check {note}: " in " ".join(notes(plan))


def test_a_lookup_method_that_finds_nothing_to_copy_is_not_held(gate):
    ngram = {"method": "ngram", "drafter": None}
    assert gate({"drafts_up_to_token": 0}, speculation=ngram, smoke=FLOOR).verdict == "pass"


@pytest.mark.parametrize(("floors", "concurrency"), [({1: 2.2, 16: 1.1}, 4), ({16: 1.6}, 12)])
def test_the_gate_takes_the_longest_drafts_of_a_schedule_that_have_a_floor(gate, floors, concurrency):
    schedule, smoke = [[1, 4, 3], [5, 64, 1]], {"expect": {"min_accepted_length": floors}}
    result = gate({"schedule": schedule, "acceptance": 0.3}, speculation={"schedule": schedule}, smoke=smoke)
    assert (problems(result), result.levels[0].concurrency) == (["min_accepted_length"], concurrency)


@pytest.mark.parametrize("version", ["0.35.0", "0.30.0"], ids=["scored at once", "token by token"])
@pytest.mark.parametrize(
    "server", [{"penalty": 3}, {"output": "corrupt", "spoilt_share": 0.002}, {"scoring": "shifted"}]
)
def test_it_asks_for_at_most_2000_output_tokens(gate, version, server):
    gate(server | {"version": version}, vllm={"version": version, "args": {"max-num-seqs": 64}})
    assert 800 < sum(body["max_tokens"] for body in (*gate.server.bodies, *gate.server.scorings)) <= 2000


def test_a_pod_of_the_first_format_is_judged_by_its_own_list(monkeypatch):
    """As when a later release has a check that this pod's server would fail."""
    check = output.text_check
    with serve() as healthy, serve(output="corrupt") as corrupt:
        assert judge_pod(corrupt.url, FIRST_FORMAT, ignore).verdict == "fail"
        assert set(statuses(judge_pod(healthy.url, FIRST_FORMAT, ignore)).values()) == {"pass"}
        later = {"name": "later", "status": "fail"}
        monkeypatch.setattr(output, "text_check", lambda *given: check(*given).model_copy(update=later))
        result = judge_pod(healthy.url, FIRST_FORMAT, ignore)
    assert (result.verdict, statuses(result)["later"]) == ("pass", "warn")


def test_a_release_renders_the_same_gate_so_that_no_server_restarts(write_recipe):
    assert gate_container(gated_plan(write_recipe, FLOOR)) == json.loads(
        Path(__file__).with_name("pod-format-1.json").read_text()
    )


def test_code_that_is_older_than_the_pod_vouches_for_nothing():
    settings = json.loads(FIRST_FORMAT[SETTINGS_VARIABLE])
    newer = FIRST_FORMAT | {SETTINGS_VARIABLE: json.dumps(settings | {"checks": [*settings["checks"], "later"]})}
    with serve() as server, pytest.raises(InputError, match="newer than the gate's code"):
        judge_pod(server.url, newer, ignore)


def test_own_prompts_travel_as_written_but_for_secrets(gate, tmp_path):
    prompts = [f"Is $(HOME) worth $$5 or {n} €?" for n in range(5)]
    (tmp_path / "own.txt").write_text("\n".join([*prompts, "My token is hf_" + "a1" * 16]))
    assert gate(smoke={"workload": "own.txt"}).verdict == "pass"
    assert sorted(body["messages"][0]["content"] for body in gate.server.bodies[2:7]) == prompts


def test_prompts_too_long_for_a_pod_give_way_to_built_in_ones_and_their_floor_goes(gate, write_recipe, tmp_path):
    (tmp_path / "own.txt").write_text("\n".join(f"{n} " + "word " * 3000 for n in range(20)))
    smoke = {"workload": "own.txt", "expect": {"min_accepted_length": 3.9}}
    result = gate(smoke=smoke)
    assert (result.verdict, "min_accepted_length" in statuses(result)) == ("pass", False)
    assert "built-in prompts and checks no floor" in " ".join(notes(gated_plan(write_recipe, smoke)))


def test_a_workload_on_a_volume_is_read_in_the_pod_and_its_loss_holds_no_pod(write_recipe, tmp_path):
    path = tmp_path / "volume" / "own.txt"
    volumes = {"prompts": {"claim": "prompts", "path": str(path.parent)}}
    smoke = {"workload": str(path), "expect": {"min_accepted_length": 3.9}}
    container = gate_container(gated_plan(write_recipe, smoke, {"volumes": volumes}))
    assert container["volumeMounts"][-1] == {"name": "claim-1", "mountPath": str(path.parent), "readOnly": True}
    with serve() as server:
        assert judge_pod(server.url, variables_of(container), ignore).verdict == "pass"
        write_recipe("\n".join(f"Count to {n}." for n in range(12)), "volume/own.txt")
        assert problems(judge_pod(server.url, variables_of(container), ignore)) == ["min_accepted_length"]
