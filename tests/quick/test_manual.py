"""The manual stays true and short. tests/real runs the tutorial."""

import re
import shlex

import pytest
import yaml

from scripts.command_page import commands
from scripts.reference_pages import FOLDER, MARK, PAGES
from specrecipe.recipe.model import Recipe
from tests.support.manual import ALL_PAGES, BLOCK, WRITTEN_PAGES, blocks_of
from tests.support.paths import ROOT

MOST_WORDS = 20_000
BASE = "recipe: 1\nextends: catalogue:gemma4-mtp\nsmoke: {expect: null}\n"
EXAMPLES = {
    f"{page.stem}-{number}": text
    for page in ALL_PAGES
    for number, (language, text) in enumerate(blocks_of(page))
    # The tutorial's own site files are wrong on purpose.
    if language == "yaml" and page.stem != "tutorial" and yaml.safe_load(text).keys() & Recipe.model_fields
}


@pytest.mark.parametrize("name", PAGES)
def test_a_generated_page_is_current(name):
    assert (FOLDER / name).read_text() == MARK + PAGES[name](), "Run: python -m scripts.reference_pages"


def test_the_written_pages_stay_short():
    assert sum(len(page.read_text().split()) for page in WRITTEN_PAGES) < MOST_WORDS


@pytest.mark.parametrize("name", EXAMPLES)
def test_a_recipe_or_a_part_of_one_passes_lint(cli, write_recipe, name):
    write_recipe('{"prompt": "Hello"}', "traffic.jsonl")
    if "recipe" in yaml.safe_load(EXAMPLES[name]):
        result = cli("lint", write_recipe(EXAMPLES[name], "chat"))
    else:
        result = cli("lint", write_recipe(BASE, "chat"), "--site", write_recipe(EXAMPLES[name], "site"))

    assert result.exit_code == 0, result.stdout


@pytest.mark.parametrize(
    ("written", "rendered"), re.findall(r"\| `(.+)` \| `(--.+)` \|", (FOLDER / "recipe-files.md").read_text())
)
def test_the_table_of_flags_shows_what_is_rendered(cli, write_recipe, written, rendered):
    result = cli("render", write_recipe(f"{BASE}vllm:\n  args:\n    {written}\n"), "--as", "command")

    assert rendered in result.stdout, result.stderr


def test_every_command_in_the_manual_takes_its_flags():
    known = {
        name: {flag for each in one.params for flag in each.opts + each.secondary_opts}
        for name, one in commands().items()
    }
    scripts = (text for page in ALL_PAGES for language, text in blocks_of(page) if language in ("sh", "console"))
    lines = [
        line
        for script in scripts
        for line in re.findall(r"(?:^|\| |\$ |-m )specrecipe ([^|>\n]+)", script, re.MULTILINE)
    ]

    for name, *words in (shlex.split(line, comments=True) for line in lines):
        assert {word for word in words if word.startswith("--")} <= known[name], (name, words)
    assert len(lines) > 30


def anchors_of(page):
    headings = re.findall(r"^#+ (.+)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", ALL_PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_in_the_project_leads_somewhere(page):
    prose = re.sub(r"`[^`\n]*`", "code", BLOCK.sub("", page.read_text()))
    for path, anchor in re.findall(r"\]\((?!https://)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors_of(target), f"{path}#{anchor}"


def test_the_readme_leads_to_every_page():
    linked = {ROOT / path for path in re.findall(r"\]\((docs/[^)#]+)", (ROOT / "README.md").read_text())}

    assert set((ROOT / "docs").rglob("*.md")) - linked == set()


def test_the_pages_that_code_and_examples_name_exist():
    folders = ("specrecipe", "templates", "recipes", "k8s", "benchmarks", "scripts")
    files = (file for name in folders for file in (ROOT / name).rglob("*") if file.suffix in (".py", ".yaml", ".j2"))
    # Lint's rules cite vLLM's own docs.
    named = {
        path
        for file in files
        if "rules" not in file.parts
        for path in re.findall(r"\bdocs/[\w/-]+\.md", file.read_text())
    }

    assert named
    assert {path for path in named if not (ROOT / path).exists()} == set()
