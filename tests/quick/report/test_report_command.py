import json
import math
import random
import re
from html.parser import HTMLParser
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from specrecipe.base.intervals import quotient
from specrecipe.base.result import LOG_PREFIX, Check, Drafts
from specrecipe.plan import build_plan
from specrecipe.probe.levels import summarise
from specrecipe.recipe import load_recipe
from specrecipe.report.figures import accepted_length_ratio
from tests.support.recipes import recipe_with
from tests.support.tuning import level_of, result_of

SAVED_RUN = Path(__file__).parent / "tuning-format-1.json"
HOSTILE = "<script>x</script> | [a](b) *c* `d` @user \x1b[2J\n# e"


@pytest.fixture
def save(write_recipe, tmp_path):
    def write(name, acceptance=0.8, checks=(), speculation=None, **sections):
        recipe = recipe_with(speculation=speculation or {}, **{"smoke": {"concurrency": [1]}} | sections)
        result = result_of(build_plan(load_recipe(write_recipe(recipe))), acceptance, checks=checks)
        path = tmp_path / f"{name}.json"
        path.parent.mkdir(exist_ok=True)
        path.write_text(result.to_json())
        return path

    return write


@pytest.fixture
def three(save):
    off = save("off", speculation={"method": "none"})
    return off, save("old", 0.6), save("new", 0.8, speculation={"drafter": "vendor/better"})


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.elements, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def all(self, tag):
        return [attributes for name, attributes in self.elements if name == tag]


@pytest.mark.parametrize("form", ["text", "markdown"])
def test_results_stand_side_by_side(cli, three, form, snapshot):
    assert cli("report", *three, "--format", form).stdout == snapshot


def test_two_drafters_give_the_gain_in_accepted_length_and_speed_with_intervals(cli, three):
    row = next(line for line in cli("report", *three).stdout.splitlines() if "%" in line and line.startswith("new"))
    true_gain = 100 * ((1 + 0.8 + 0.8**2 + 0.8**3) / (1 + 0.6 + 0.6**2 + 0.6**3) - 1)
    gains = [list(map(float, found)) for found in re.findall(r"(\S+)% \((\S+)% to (\S+)%\)", row)]
    assert len(gains) == 2
    for gain, low, high in gains:
        assert low <= gain <= high
        assert gain == pytest.approx(true_gain, abs=0.5)


def test_the_same_prompts_narrow_the_interval_of_the_gain():
    new, old = (level_of(1, 3, acceptance, difficulty=0.2) for acceptance in (0.72, 0.7))
    assert quotient(new.accepted_length, old.accepted_length).low < 1 < accepted_length_ratio(new, old).low
    other_prompts = level_of(1, 3, 0.7, difficulty=0.2, prompts=15)
    assert accepted_length_ratio(new, other_prompts) == quotient(new.accepted_length, other_prompts.accepted_length)


def test_the_paired_interval_holds_the_true_gain_95_times_in_100():
    chance, template = random.Random(0), level_of(1, 1, 0.5)

    def level(rates):
        counts = [sum(chance.random() < rate for _ in range(20)) for rate in rates]
        drafts = [Drafts(steps=20, proposed=20, accepted=count, by_position=[count]) for count in counts]
        samples = [each.model_copy(update={"drafts": own}) for each, own in zip(template.samples, drafts, strict=True)]
        return summarise(template.model_copy(update={"samples": samples}))

    held = 0
    for _ in range(300):
        rates = [chance.uniform(0.2, 0.8) for _ in template.samples]
        gain = accepted_length_ratio(level([rate + 0.1 for rate in rates]), level(rates))
        held += gain.low <= 1.6 / 1.5 <= gain.high
    assert 0.92 <= held / 300 <= 0.98


def test_unlike_conditions_are_named_and_lend_no_baseline(cli, save):
    off = save("off", speculation={"method": "none"}, hardware={"gpu": "MI355X"})
    said = cli("report", off, save("on")).stdout
    assert "Speedup" not in said
    assert "its gpu was MI300X, the first's is MI355X" in said


@pytest.mark.parametrize("form", ["text", "markdown", "html"])
def test_a_report_opens_with_the_verdicts(cli, save, form):
    slow = save("slow", checks=[Check(name="min_speedup", status="fail", message="Too slow.")])
    unjudged = save("busy", checks=[Check(name="min_tokens_per_second", status="skip", message="Busy.")])
    opening = cli("report", slow, unjudged, "--format", form).stdout.partition("Concurrency 1")[0]
    assert [words in opening for words in ("FAILED", "Too slow.", "PASSED", "Not judged", "Busy.")] == [True] * 5


def test_a_price_gives_the_cost_of_a_million_tokens(cli, save):
    path = save("on", hardware={"tensor_parallel": 2})
    speed = json.loads(path.read_text())["levels"][0]["tokens_per_second"]["value"]
    assert f" {2 * 2.5 / (3600 * speed) * 1e6:.2f} (" in cli("report", path, "--gpu-hour-price", "2.5").stdout
    assert "Cost" not in cli("report", path).stdout
    assert [cli("report", path, "--gpu-hour-price", price).exit_code for price in ("0", "nan", "$2")] == [2] * 3


def test_the_speed_of_corrupt_output_is_left_out(cli, save):
    corrupt = save("corrupt", checks=[Check(name="text", status="fail", message="It loops.")])
    slow = save("slow", checks=[Check(name="min_speedup", status="fail", message="Too slow.")])
    said = cli("report", slow, corrupt).stdout
    assert [line for line in said.partition("Concurrency 1")[2].splitlines() if "corrupt" in line] == [
        "- corrupt: eagle3 drafter, length 3 failed. text: It loops."
    ]
    assert "did not pass min_speedup: Too slow." in said
    assert cli("report", corrupt, "--format", "html").exit_code == 0


def test_the_page_is_self_contained_and_its_charts_show_the_figures(cli, three, tmp_path):
    assert cli("report", *three, "--out", tmp_path / "page.html").exit_code == 0
    html = (tmp_path / "page.html").read_text()
    page = Page(html)
    assert not re.search(r"<script|\b(src|href)=|url\(|@import", html)
    off = next(float(line["y1"]) for line in page.all("line") if line.get("class") == "off")
    old, new = (off - float(circle["cy"]) for circle in page.all("circle"))
    assert new / old == pytest.approx((2.952 / 1.394 - 1) / (2.176 / 1.394 - 1), rel=0.02)
    rates = [float(cell["style"].split()[-1]) for cell in page.all("td") if "style" in cell]
    assert rates == pytest.approx([0.6, 0.36, 0.216, 0.8, 0.64, 0.512], abs=0.011)


@pytest.mark.parametrize("form", ["text", "markdown", "html"])
def test_a_results_text_stays_text(cli, three, form):
    saved = json.loads(three[2].read_text())
    saved["deployment"]["model"] = saved["deployment"]["speculation"]["method"] = HOSTILE
    saved["checks"] = [{"name": "speculation", "status": "fail", "message": HOSTILE}]
    three[2].write_text(json.dumps(saved))
    said = cli("report", *three, "--format", form).stdout
    if form != "html":
        assert "\x1b" not in said
    if form != "text":
        page = Page(MarkdownIt().enable("table").render(said) if form == "markdown" else said)
        assert not any(map(page.all, ("script", "a", "em", "code")))
        assert "<script>x</script> | [a](b) *c* `d` @" in page.text
    assert form != "markdown" or "@user" not in said


def test_a_jobs_log_gives_a_result_for_each_replica(cli, save, tmp_path):
    line = LOG_PREFIX + save("one").read_text()
    (tmp_path / "job.log").write_text(f"--- Waiting\n{line}[pod/demo/smoke] 2026-01-02T03:04:05.6Z {line}")
    assert "job.log (2): eagle3 drafter" in cli("report", tmp_path / "job.log").stdout
    (tmp_path / "job.log").write_text(line[:200])
    assert "job.log is not a saved smoke result" in " ".join(cli("report", tmp_path / "job.log").stderr.split())


def test_a_run_with_a_broken_baseline_recommends_nothing(cli, tmp_path):
    run = json.loads(SAVED_RUN.read_text())
    run["baselines"][0]["checks"] = [{"name": "text", "status": "fail", "message": "All junk."}]
    (tmp_path / "run.json").write_text(json.dumps(run))
    said = cli("report", tmp_path).stdout
    assert ("There is none: the baseline has broken output" in said, "Use " in said) == (True, False)


def test_files_of_one_name_are_told_apart_by_their_paths(cli, save, tmp_path, monkeypatch):
    save("a/result"), save("b/result")
    monkeypatch.chdir(tmp_path)
    assert "Gain over a/result.json" in cli("report", "a/result.json", "b/result.json").stdout


def test_a_run_saved_in_format_1_still_opens(cli, snapshot):
    assert cli("report", SAVED_RUN).stdout == snapshot


def test_a_gain_that_may_be_noise_is_called_so(cli, tmp_path):
    run = json.loads(SAVED_RUN.read_text())
    run["recommendation"]["winner"]["speedup"]["low"] = 0.9
    run["recommendation"]["lead"] |= {"value": 0.99, "low": 0.9}
    (tmp_path / "run.json").write_text(json.dumps(run))
    said = cli("report", tmp_path).stdout
    assert "but that is not certain" in said
    assert "a tie, which goes to the shorter" in said


def test_a_run_stands_beside_a_smoke_result(cli, save):
    page = Page(cli("report", SAVED_RUN, save("mine"), "--format", "html").stdout)
    assert "tuning-format-1: Recommendation" in page.text
    assert "mine: eagle3 drafter, length 3 was measured under other conditions" in page.text


def damaged(**changes):
    return json.dumps(json.loads(SAVED_RUN.read_text()) | changes)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (lambda: "", "not a saved result"),
        (lambda: "[" * 100_000, "not a saved result"),
        (lambda: '{"format": 1, "verdict": "pass"}', "not a valid smoke result"),
        (lambda: '{"format": 2}', "Upgrade specrecipe"),
        (lambda: damaged(tuning_format=2), "Upgrade specrecipe"),
        (lambda: damaged(trials=[]), "is damaged"),
        (lambda: damaged(objective=math.nan), "is damaged"),
    ],
)
def test_a_file_that_does_not_open_gets_a_remedy(cli, tmp_path, content, words):
    (tmp_path / "saved.json").write_text(content())
    ran = cli("report", tmp_path / "saved.json")
    assert (ran.exit_code, ran.stdout) == (2, "")
    assert words in ran.stderr


def test_an_unfinished_run_and_an_output_that_is_an_input_are_refused(cli, save, tmp_path):
    (tmp_path / "run" / "trials").mkdir(parents=True)
    assert "no finished run" in cli("report", tmp_path / "run").stderr
    path = save("result")
    before = path.read_text()
    assert (cli("report", path, "--out", path).exit_code, path.read_text()) == (2, before)
