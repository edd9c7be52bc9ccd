import pytest

from tests.support.over_limit import COMMANDS, DEPLOYMENTS, RECIPES, write_case


@pytest.mark.parametrize(
    "files", [pytest.param(files, id=case) for kind in (RECIPES, COMMANDS, DEPLOYMENTS) for case, files in kind.items()]
)
def test_lint_refuses_any_file_past_a_limit(files, cli, tmp_path):
    result = cli("lint", write_case(files(), tmp_path))
    assert result.exit_code == 1
    assert "error[over-limit]" in result.stdout


@pytest.mark.parametrize("case", COMMANDS)
def test_a_command_past_a_limit_is_refused(case, cli, tmp_path):
    result = cli("import", write_case(COMMANDS[case](), tmp_path), "--gpu", "MI300X")
    assert (result.exit_code, result.stdout) == (1, "")
    assert "the limit of" in result.stderr
