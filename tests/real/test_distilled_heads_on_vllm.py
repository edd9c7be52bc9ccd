import pytest

from tests.support.distill_heads import HEADS, head_target, write_head
from tests.support.distill_models import save_checkpoint
from tests.support.distill_serving import assert_served_as_predicted


@pytest.mark.parametrize("method", HEADS)
def test_vllm_serves_an_adapted_head_and_counts_what_was_predicted(cli, lab, tmp_path, monkeypatch, method):
    monkeypatch.chdir(tmp_path)
    save_checkpoint(head_target(), tmp_path / "target")
    write_head(tmp_path / "small", HEADS[method])

    assert_served_as_predicted(cli, lab, tmp_path, {"method": method}, objective="offline")
