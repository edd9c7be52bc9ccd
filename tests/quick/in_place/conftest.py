import textwrap

import pytest

from specrecipe import lint_paths


@pytest.fixture
def linted(tmp_path):
    """The findings of one file, on an MI300X with vLLM 0.35.0 unless the test says otherwise."""

    def lint(text, name="file.yaml", **options):
        (tmp_path / name).write_text(textwrap.dedent(text).lstrip("\n"))
        return lint_paths(tmp_path / name, **{"gpu": "MI300X", "vllm_version": "0.35.0"} | options)

    return lint


@pytest.fixture
def rules(linted):
    """The same as `severity rule`, less the notes."""
    return lambda *args, **options: sorted(
        f"{one.severity} {one.rule}" for one in linted(*args, **options) if one.severity != "note"
    )
