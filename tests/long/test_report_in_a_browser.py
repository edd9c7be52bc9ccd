import html
import re
import shutil

import pytest

from scripts.study_report import chromium, study_page
from tests.support.paths import ROOT

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="there is no chromium on PATH")

# The page forbids scripts, so a frame of the width to test holds it and this one measures it.
MEASURE = """<iframe style="width: {width}px; border: 0" srcdoc="{page}" onload="
  const page = this.contentDocument, box = (query) => page.querySelector(query).getBoundingClientRect();
  const inside = (inner, outer) => inner.top >= outer.top && inner.bottom <= outer.bottom && inner.right <= outer.right;
  const marks = [...page.querySelectorAll('.point, svg text')];
  const shades = [...page.querySelectorAll('.heatmap td')].map((cell) => getComputedStyle(cell).backgroundColor);
  document.title = [
    page.documentElement.scrollWidth <= {width},
    box('svg').width > 280,
    marks.every((mark) => inside(mark.getBoundingClientRect(), mark.closest('svg').getBoundingClientRect())),
    new Set(shades).size > 3,
  ].join(' ');
"></iframe>"""


def assert_lays_out(page):
    for width in (375, 1200):
        dom = chromium(MEASURE.format(width=width, page=html.escape(page)), "--dump-dom")
        assert re.search("<title>(.*?)</title>", dom)[1] == "true true true true", width


def test_a_saved_run_fits_a_phone_and_a_desktop_with_its_charts_drawn(cli):
    assert_lays_out(cli("report", ROOT / "tests/quick/report/tuning-format-1.json", "--format", "html").stdout)


def test_so_does_the_studys_page_which_credits_it(shared_data):
    page = study_page(shared_data / "amd-study" / "measurements.csv")
    assert "Measurements by AMD and Embedded LLM" in page
    assert_lays_out(page)
