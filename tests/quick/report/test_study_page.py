import re

import pytest

from scripts.study_report import study_page
from specrecipe.base.result import Result
from specrecipe.report.comparison import Comparison
from specrecipe.report.html import as_html
from specrecipe.report.tuning_run import TuningRun
from tests.support.paths import ROOT

ERROR_BAR = re.compile(r"</title>\s*<line")


@pytest.fixture
def run():
    return TuningRun.model_validate_json((ROOT / "tests/quick/report/tuning-format-1.json").read_text())


def without_intervals(value):
    if isinstance(value, dict) and "low" in value:
        return value | {"low": value["value"], "high": value["value"], "standard_error": 0}
    if isinstance(value, dict):
        return {key: without_intervals(item) for key, item in value.items()}
    return list(map(without_intervals, value)) if isinstance(value, list) else value


def test_the_study_is_shown_as_it_was_published(shared_data):
    page = study_page(shared_data / "amd-study" / "measurements.csv")
    assert "Use DFlash, length 7." in page
    assert "It gives 2.87× the baseline" in page
    assert not ERROR_BAR.search(page)
    assert not re.search(r"interval|noise|audit|\d%? to [-+\d]", page)


@pytest.mark.parametrize("has_intervals", [True, False])
def test_a_report_shows_intervals_only_if_its_results_have_them(run, has_intervals):
    saved = {"off": run.baselines[0], "on": run.trials[0].result}
    if not has_intervals:
        saved = {name: Result.model_validate(without_intervals(each.model_dump())) for name, each in saved.items()}
    page = as_html(Comparison.of(saved))
    assert bool(ERROR_BAR.search(page)) == has_intervals
    assert ("95% intervals" in page) == has_intervals
