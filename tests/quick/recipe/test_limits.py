import pytest

from tests.support.over_limit import COMMANDS, RECIPES, write_case


@pytest.mark.parametrize("case", RECIPES)
def test_a_recipe_past_a_limit_is_refused(case, cli, tmp_path):
    result = cli("lint", write_case(RECIPES[case](), tmp_path))
    assert result.exit_code == 1
    assert "error[over-limit]" in result.stdout


@pytest.mark.parametrize("case", COMMANDS)
def test_a_command_past_a_limit_is_refused(case, cli, tmp_path):
    result = cli("import", write_case(COMMANDS[case](), tmp_path), "--gpu", "MI300X")
    assert (result.exit_code, result.stdout) == (1, "")
    assert "the limit of" in result.stderr
