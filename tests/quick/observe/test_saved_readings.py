import re

import pytest

from tests.support.metric_pages import page

# 10,000 drafts at 0.9 and 0.8, and then 10,000 more at 0.5 and 0.2.
BEFORE, AFTER = {"curve": [0.9, 0.8], "drafts": 10_000}, {"curve": [0.7, 0.5], "drafts": 20_000}
BETWEEN = pytest.approx(1.7)
FULL = page(started=1.8e9, batch=16, requests=100)


def stamped(text, time):
    return text.replace("\n", f" {time}\n")


@pytest.mark.parametrize(
    "pages",
    [
        [page(**BEFORE, started=5), page(**AFTER, started=5)],
        [page(**AFTER, started=5), page(**BEFORE, started=5)],
        [page(**BEFORE, started=5) + page(**AFTER, started=5)],
        [page(**BEFORE, started=5), page([0.8, 0.6], 15_000, started=5), page(**AFTER, started=5)],
        [stamped(page(**AFTER, labels='pod="a"'), 2000), stamped(page(**BEFORE, labels='pod="a"'), 1000)],
    ],
    ids=["in order", "reversed", "appended", "three", "federated"],
)
def test_readings_of_one_server_count_the_time_between_them(pages, observe):
    found = observe(*pages)
    assert (found["accepted_length"], found["drafts"], found["notes"]) == (BETWEEN, 10_000, [])
    assert [replica["since_start"] for replica in found["replicas"]] == [False]


def test_readings_with_different_start_times_are_replicas(observe):
    found = observe(page(**BEFORE, started=5), page(**AFTER, started=6))
    assert [(each["drafts"], each["since_start"]) for each in found["replicas"]] == [(10_000, True), (20_000, True)]
    assert "before a restart" in found["notes"][0]


def test_each_replica_is_matched_with_its_own_earlier_reading(observe):
    found = observe(*(page(**counts, started=started) for counts in (BEFORE, AFTER) for started in (5, 6)))
    assert [each["name"] for each in found["replicas"]] == ["0.txt to 2.txt", "1.txt to 3.txt"]
    assert found["accepted_length"] == BETWEEN


def test_two_nameless_pages_that_only_grew_are_one_server_unless_told_otherwise(observe):
    found = observe(page(**BEFORE), page(**AFTER))
    assert found["accepted_length"] == BETWEEN
    assert observe(page(**BEFORE), page([0.8, 0.6], 15_000), page(**AFTER))["accepted_length"] == BETWEEN
    assert "add --separate" in found["notes"][0]
    assert observe(page(**BEFORE), page(**AFTER), options=["--separate"])["drafts"] == 30_000
    assert len(observe(page(**AFTER), page(**BEFORE))["replicas"]) == 2
    assert len(observe(page([0.5, 0.2]), page([0.9, 0.8]))["replicas"]) == 2


@pytest.mark.parametrize(
    ("first", "second"), [(AFTER, BEFORE), (BEFORE | {"started": 5}, AFTER | {"started": 6})], ids=["fell", "overtook"]
)
def test_a_pod_that_restarted_counts_from_its_new_start(first, second, observe):
    found = observe(page(**first, labels='pod="a"'), page(**second, labels='pod="a"'))
    assert (found["drafts"], found["acceptance_by_position"]) == (second["drafts"], second["curve"])
    assert "started again" in found["notes"][0]


def test_a_server_that_was_idle_between_readings_has_no_figures(observe):
    found = observe(FULL, FULL)
    assert (found["drafts"], found["accepted_length"], found["batch_size"]) == (0, None, None)


@pytest.mark.parametrize(
    "text",
    [
        FULL.replace("\n", "\r\n").encode("utf-16"),
        FULL.encode("utf-8-sig"),
        f"HTTP/1.1 200 OK\ncontent-type: text/plain\n\n{FULL}$ ",
        "".join(f"    {line}\n" for line in sorted(FULL.splitlines(), reverse=True)),
        FULL.replace("vllm:", "ray_vllm_"),
        FULL.replace("inter_token_latency", "time_per_output_token"),
        FULL.replace("20000.0", "2e+04").replace('",', '", ').replace("} ", "}\t"),
        FULL + 'vllm:spec_decode_num_drafts:rate5m{model_name="m"} NaN\n',
    ],
    ids=["powershell", "bom", "curl -i", "pasted", "ray", "older name", "prometheus table", "recording rule"],
)
def test_text_as_people_save_it_gives_the_same_result(text, observe):
    assert observe(text) == observe(FULL)


def test_positions_past_nine_keep_their_order(observe):
    curve = [0.9 - 0.05 * position for position in range(15)]
    assert observe("\n".join(sorted(page(curve).splitlines())))["acceptance_by_position"] == pytest.approx(curve)


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("", "none of vLLM's counters"),
        ('{"status": "success", "data": {"result": []}}', "none of vLLM's counters"),
        (b"\x1f\x8b\x08\xff\xfe", "cannot be read"),
        (page()[:-30], "Line 7 of 0.txt"),
        (page()[:-6], "do not add up"),
        (re.sub(r'.*position="3".*\n', "", page([0.5, 0.2, 0, 0])), "do not add up"),
        (re.sub(r'.*position="1".*\n', "", page()), "do not add up"),
        (re.sub(r".*num_drafts.*\n", "", page()), "lacks vllm:spec_decode_num_drafts_total"),
        (re.sub(r".*accepted.*\n", "", page()), "lacks vllm:spec_decode_num_accepted_tokens_total"),
        (page().replace("20000.0", "NaN"), "Line 1 of 0.txt"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_damaged_page_is_refused_with_its_cause(text, says, cli, save):
    run = cli("observe", *save(text))
    assert (run.exit_code, run.stdout) == (2, "")
    assert says in run.stderr
