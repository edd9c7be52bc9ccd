"""Prometheus' own engine runs the rendered rules over made-up histories of a pod."""

import json
import subprocess
from collections import Counter, defaultdict
from dataclasses import dataclass, replace

import pytest

from specrecipe.render.kubernetes import manifests
from tests.lab.cluster_programs import install_promtool
from tests.support.cluster import plan_of

HOUR = 60
SCHEDULE = {"schedule": [[1, 8, 5], [9, 32, 1], [33, 1024, 0]]}
ADAPTIVE = {"options": {"enable_adaptive_verification": True}}


@dataclass(frozen=True)
class Minute:
    """What a pod does in one minute. The default is healthy: five tokens drafted, and a length of 3.07."""

    drafts: float = 6000
    proposed: float = 5
    verified: float | None = None
    accepted: float = 2.07
    undrafted_tokens: int = 0
    stopped: int = 50
    cut_short: int = 5
    one_token: int = 0
    running: int = 4
    waiting: int = 0
    cache_usage: float = 0.25
    held: int = 0
    speculates: bool = True

    def counts(self):
        finished = self.stopped + self.cut_short
        verified = self.proposed if self.verified is None else self.verified
        counts = {
            "generation_tokens_total{": self.drafts * (1 + self.accepted) + self.undrafted_tokens + finished,
            "prompt_tokens_total{": 100 * finished,
            'request_success_total{finished_reason="stop",': self.stopped,
            'request_success_total{finished_reason="length",': self.cut_short,
            'request_generation_tokens_bucket{le="1.0",': self.one_token,
        }
        speculative = {
            "spec_decode_num_drafts_total{": self.drafts,
            "spec_decode_num_draft_tokens_total{": self.drafts * self.proposed,
            "spec_decode_num_verified_tokens_total{": self.drafts * verified,
            "spec_decode_num_accepted_tokens_total{": self.drafts * self.accepted,
        }
        return counts | (speculative if self.speculates else {})

    def gauges(self):
        return {
            "vllm:num_requests_running{": self.running,
            "vllm:num_requests_waiting{": self.waiting,
            "vllm:kv_cache_usage_perc{": self.cache_usage,
            "specrecipe_gate_held{": self.held,
        }


HEALTHY, DOWN = Minute(), None
IDLE = Minute(drafts=0, stopped=0, cut_short=0, running=0)
LOW = Minute(accepted=0.3)
UNDRAFTED = Minute(drafts=0, undrafted_tokens=18000)
SHORTENED = Minute(proposed=1, accepted=0.4, running=20)


def after_health(fault, minutes=40):
    return [HEALTHY] * 20 + [fault] * minutes


def slide(start, end, minutes):
    return [Minute(accepted=start + (end - start) * minute / minutes) for minute in range(minutes)]


def series_of(pod, minutes, scraped_as='recipe="gemma4-mtp"'):
    """Counters that start again from nothing after a restart, during which there are no samples."""
    names = dict.fromkeys(name for minute in minutes if minute for name in minute.counts())
    values = defaultdict(list)
    totals = Counter()
    for minute in minutes:
        if minute is DOWN:
            totals.clear()
        else:
            totals.update(minute.counts())
        for name in names:
            values[f"vllm:{name}"].append(f"{totals[name]:.0f}" if minute else "_")
        for name in HEALTHY.gauges():
            values[name].append(str(minute.gauges()[name]) if minute else "_")
    labels = f'namespace="ml",pod="{pod}",{scraped_as},engine="0"}}'
    return [{"series": name + labels, "values": " ".join(each)} for name, each in values.items()]


def rule_groups(**changes):
    kubernetes = {"monitoring": True} | changes.pop("kubernetes", {})
    _, rule = manifests(plan_of(kubernetes=kubernetes, **changes))["monitoring.yaml"]
    return rule["spec"]


def labels_from_the_monitor(namespace):
    monitor, _ = manifests(plan_of(kubernetes={"monitoring": True, "namespace": namespace}))["monitoring.yaml"]
    endpoint, gate = monitor["spec"]["podMetricsEndpoints"]
    assert gate["relabelings"] == endpoint["relabelings"]
    return ",".join(f'{each["targetLabel"]}="{each["replacement"]}"' for each in endpoint["relabelings"])


@pytest.fixture
def expect_alerts(tmp_path):
    """Asserts every alert that fires at any time in the history, for each pod."""

    def check(pods, expected, rendered_for=None, **changes):
        scraped_as = labels_from_the_monitor(rendered_for)
        (tmp_path / "rules.json").write_text(json.dumps(rule_groups(**changes)))
        end = max(map(len, pods.values()))
        fired = f'group by (alertname, pod) (count_over_time(ALERTS{{alertstate="firing"}}[{end}m]))'
        samples = [{"labels": f'{{alertname="Speculation{name}",pod="{pod}"}}', "value": 1} for pod, name in expected]
        test = {
            "interval": "1m",
            "input_series": [series for pod, minutes in pods.items() for series in series_of(pod, minutes, scraped_as)],
            "promql_expr_test": [{"expr": fired, "eval_time": f"{end}m", "exp_samples": samples}],
        }
        step = "5m" if end > 3 * HOUR else "1m"
        suite = {"rule_files": ["rules.json"], "evaluation_interval": step, "tests": [test]}
        (tmp_path / "suite.json").write_text(json.dumps(suite))
        command = [install_promtool(), "test", "rules", tmp_path / "suite.json"]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stdout + done.stderr

    return check


FAULTS = {
    "low acceptance": (after_health(LOW), ["AcceptedLengthLow"]),
    "collapse with empty replies": (
        after_health(Minute(accepted=0.075, one_token=48)),
        ["AcceptedLengthLow", "AcceptanceCollapsed", "EmptyReplies"],
    ),
    "empty replies and no drafts to count": (after_health(Minute(drafts=0, one_token=50)), ["EmptyReplies"]),
    "drafting stops": (after_health(UNDRAFTED), ["NoDrafts"]),
    "started without speculation": ([replace(UNDRAFTED, speculates=False)] * 40, ["NoDrafts"]),
    "repetition to the token limit": (after_health(Minute(accepted=4.97, stopped=1, cut_short=9)), ["StuckRepeating"]),
    "repetition without end": (after_health(Minute(accepted=4.97, stopped=0, cut_short=0)), ["StuckRepeating"]),
    "a stalled engine": (after_health(replace(IDLE, running=4), 6), ["EngineStalled"]),
    "a queue that nothing serves": (after_health(replace(IDLE, waiting=3), 6), ["EngineStalled"]),
    "a held pod": ([replace(IDLE, held=1)] * 7, ["PodHeld"]),
    "3.07 to 2.8 in six hours": (slide(2.07, 1.8, 6 * HOUR) + slide(1.8, 1.8, 3 * HOUR), ["AcceptedLengthDecaying"]),
}
QUIET = {
    "healthy": [HEALTHY] * 9 * HOUR,
    "idle": [IDLE] * 2 * HOUR,
    "idle-after-work": after_health(IDLE, 3 * HOUR),
    "restarting": ([HEALTHY] * 90 + [DOWN] * 25) * 3 + [HEALTHY] * HOUR,
    "crash-looping": ([HEALTHY] * 3 + [DOWN] * 4) * 20,
    "a-trickle-of-hard-prompts": after_health(Minute(drafts=40, accepted=0.05, stopped=1, cut_short=0), 4 * HOUR),
    "one-long-prefill": [replace(IDLE, running=1, cache_usage=minute / 20) for minute in range(20)],
    "compiling-a-kernel": after_health(replace(IDLE, running=4), 2) + [HEALTHY] * 9,
    "passing-at-the-second-attempt": [replace(IDLE, held=1)] * 3 + [HEALTHY] * 9,
    "a-short-dip": after_health(LOW, 12) + [HEALTHY] * HOUR,
    "copying-its-input": after_health(Minute(accepted=4.97)),
    "classifying-with-one-token": after_health(Minute(drafts=0, stopped=0, cut_short=900, one_token=900)),
    "wavering-traffic": (slide(2.0, 2.14, 2 * HOUR) + slide(2.14, 2.0, 2 * HOUR)) * 2,
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_fires_its_alerts_for_its_own_pod_alone(expect_alerts, fault):
    minutes, alerts = FAULTS[fault]
    busier_neighbour = [Minute(drafts=60000)] * len(minutes)
    expect_alerts({"sick": minutes, "well": busier_neighbour}, [("sick", alert) for alert in alerts])


def test_every_alert_has_a_fault():
    tested = {f"Speculation{alert}" for _, alerts in FAULTS.values() for alert in alerts}
    assert {rule["alert"] for group in rule_groups()["groups"] for rule in group["rules"]} == tested


@pytest.mark.parametrize("speculation", [{}, SCHEDULE], ids=["fixed length", "schedule"])
def test_healthy_idle_and_restarting_pods_are_silent(expect_alerts, speculation):
    expect_alerts(QUIET, [], speculation=speculation)


def test_a_schedule_may_shorten_and_stop_drafts_under_load(expect_alerts):
    pods = {
        "shortened": [HEALTHY] * 4 * HOUR + [SHORTENED] * 4 * HOUR,
        "stopped": after_health(replace(UNDRAFTED, running=50)),
    }
    expect_alerts(pods, [], speculation=SCHEDULE)
    without_schedule = [("shortened", "AcceptedLengthLow"), ("shortened", "AcceptedLengthDecaying")]
    expect_alerts(pods, [*without_schedule, ("stopped", "NoDrafts")])


def test_a_schedule_hides_no_fault(expect_alerts):
    pods = {
        "low": after_health(LOW),
        "collapsed": after_health(replace(SHORTENED, accepted=0.02)),
        "silent": after_health(UNDRAFTED),
        "decaying": FAULTS["3.07 to 2.8 in six hours"][0],
    }
    expected = [("low", "AcceptedLengthLow"), ("silent", "NoDrafts"), ("decaying", "AcceptedLengthDecaying")]
    expected += [("collapsed", "AcceptedLengthLow"), ("collapsed", "AcceptanceCollapsed")]
    expect_alerts(pods, expected, speculation=SCHEDULE)


def test_a_schedule_that_drafts_only_under_load(expect_alerts):
    pods = {"alone": after_health(replace(UNDRAFTED, running=1)), "crowded": after_health(UNDRAFTED)}
    expect_alerts(pods, [("crowded", "NoDrafts")], speculation={"schedule": [[1, 2, 0], [3, 64, 5]]})


def test_a_pipeline_needs_more_requests_to_reach_a_row_that_drafts(expect_alerts):
    pods = {"shared-out": after_health(UNDRAFTED), "crowded": after_health(replace(UNDRAFTED, running=5))}
    changes = {"speculation": {"schedule": [[1, 2, 0], [3, 64, 5]]}, "hardware": {"pipeline_parallel": 2}}
    expect_alerts(pods, [("crowded", "NoDrafts")], **changes)


def test_without_speculation_a_stalled_or_held_pod_still_alerts(expect_alerts):
    pods = {"stalled": FAULTS["a stalled engine"][0], "held": FAULTS["a held pod"][0], "plain": after_health(UNDRAFTED)}
    expect_alerts(pods, [("stalled", "EngineStalled"), ("held", "PodHeld")], speculation={"method": "none"})


def test_adaptive_verification_is_judged_on_the_tokens_that_it_verified(expect_alerts):
    pods = {"trimmed": after_health(Minute(verified=1, accepted=0.4)), "low": after_health(LOW)}
    pods |= {
        "verifying-little": after_health(Minute(verified=0.1, accepted=0.08)),
        "verifying-nothing": after_health(Minute(verified=0, accepted=0)),
        "collapsed": after_health(Minute(verified=0.5, accepted=0.01)),
    }
    expected = [("low", "AcceptedLengthLow"), ("collapsed", "AcceptedLengthLow"), ("collapsed", "AcceptanceCollapsed")]
    expect_alerts(pods, expected, speculation=ADAPTIVE)


def test_trimming_that_an_older_vllm_does_not_count_is_no_fault(expect_alerts):
    pods = {"loaded": after_health(Minute(accepted=0.05)), "silent": after_health(UNDRAFTED)}
    expect_alerts(pods, [("silent", "NoDrafts")], speculation=ADAPTIVE, vllm={"version": "0.34.0"})


def test_the_floor_is_the_alerts_own_and_not_the_smoke_tests(expect_alerts):
    pods = {"chatting": [Minute(accepted=1.2)] * 40}
    expect_alerts(pods, [], smoke={"expect": {"min_accepted_length": 3.6}})
    expect_alerts(pods, [("chatting", "AcceptedLengthLow")], kubernetes={"alerts": {"min_accepted_length": 2.5}})


def test_a_lookup_method_may_find_nothing_to_copy(expect_alerts):
    ngram = {"method": "ngram", "proposal_length": 5}
    expect_alerts({"chatting": after_health(Minute(accepted=0.03))}, [], speculation=ngram)


def test_rules_for_one_namespace_ignore_another(expect_alerts):
    expect_alerts({"sick": after_health(LOW)}, [], rendered_for="ml", kubernetes={"namespace": "staging"})


def test_rules_follow_their_pods_when_an_overlay_moves_both_to_another_namespace(expect_alerts):
    pods, expected = {"sick": after_health(LOW)}, [("sick", "AcceptedLengthLow")]
    expect_alerts(pods, expected, rendered_for="staging", kubernetes={"namespace": "staging"})


def test_a_notification_names_the_pod_the_figure_and_the_runbook(tmp_path):
    runbooks = "https://wiki.example.com/alerts"
    (tmp_path / "rules.json").write_text(json.dumps(rule_groups(kubernetes={"alerts": {"runbook_url": runbooks}})))
    alert = {
        "exp_labels": {"severity": "warning", "namespace": "ml", "pod": "sick", "recipe": "gemma4-mtp"},
        "exp_annotations": {
            "summary": "ml/sick: Accepted length is 1.30; the floor for full drafts is 1.5.",
            "runbook_url": f"{runbooks}#speculationacceptedlengthlow",
        },
    }
    case = {"eval_time": "55m", "alertname": "SpeculationAcceptedLengthLow", "exp_alerts": [alert]}
    test = {"interval": "1m", "input_series": series_of("sick", after_health(LOW)), "alert_rule_test": [case]}
    (tmp_path / "suite.json").write_text(json.dumps({"rule_files": ["rules.json"], "tests": [test]}))
    subprocess.run([install_promtool(), "test", "rules", tmp_path / "suite.json"], check=True)
