from functools import partial

import pytest

from tests.support.distill_models import confident_target, disturbed, save_checkpoint
from tests.support.distill_project import write_project


@pytest.fixture
def project(tmp_path, monkeypatch):
    """Writes a recipe beside a tiny target and a drafter that resembles it, in the current folder."""
    monkeypatch.chdir(tmp_path)
    save_checkpoint(confident_target(), tmp_path / "target")
    save_checkpoint(disturbed(confident_target(), 0.02), tmp_path / "small")
    return partial(write_project, tmp_path)
