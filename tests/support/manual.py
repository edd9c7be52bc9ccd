"""The pages of the manual, and the code blocks in them."""

import re

from scripts.reference_pages import FOLDER, PAGES
from tests.support.paths import ROOT

ALL_PAGES = [ROOT / "README.md", ROOT / "k8s/fleet/README.md", *sorted((ROOT / "docs").rglob("*.md"))]
WRITTEN_PAGES = [page for page in ALL_PAGES if page not in {FOLDER / name for name in PAGES}]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def blocks_of(page):
    """The language and the text of each."""
    return BLOCK.findall(page.read_text())
