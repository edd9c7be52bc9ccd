import json
import shutil

from specrecipe.facts.checkpoints.lock import read_lock
from specrecipe.facts.checkpoints.shipped import shipped
from specrecipe.files import bundled


def test_locking_smollm2_pins_the_command_and_finds_the_shipped_facts(cli, tmp_path):
    recipe = shutil.copy(bundled("recipes") / "smollm2-cpu.yaml", tmp_path)
    result = cli("lock", recipe)
    assert result.exit_code == 0, result.stderr
    command = " ".join(json.loads(cli("render", recipe, "--as", "argv").stdout)["argv"])
    lock = read_lock(tmp_path / "specrecipe.lock")
    assert len(lock) == 2
    for model, checkpoint in lock.items():
        assert len(checkpoint.revision) == 40
        assert checkpoint.revision in command
        assert checkpoint._replace(origin="shipped", revision=None) == shipped(model)
