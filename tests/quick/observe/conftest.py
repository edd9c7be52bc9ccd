from pathlib import Path

import pytest

from tests.support.metric_pages import observed, saved_pages


@pytest.fixture
def save(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *pages: saved_pages(Path(), pages)


@pytest.fixture
def observe(cli, save):
    return lambda *pages, options=(): observed(cli, *save(*pages), *options)
