import pytest
from syrupy.extensions.single_file import SingleFileSnapshotExtension, WriteMode

from specrecipe.lint.rule import all_rules
from tests.support.checkpoints import BODY, DENSE
from tests.support.rule_examples import all_examples

each_example = pytest.mark.parametrize("example", all_examples(), ids=lambda example: example.name)


class OneTextFile(SingleFileSnapshotExtension):
    _write_mode = WriteMode.TEXT
    file_extension = "txt"


@pytest.fixture
def lint(cli, tmp_path, monkeypatch, example, request):
    if "--online" in example.flags:
        request.getfixturevalue("hub").publish("acme/chat", DENSE, BODY)
    monkeypatch.chdir(tmp_path)
    return lambda example, repaired: cli("lint", *example.flags, *example.write(tmp_path, repaired=repaired))


def paragraphs_of(rule, output):
    return [paragraph for paragraph in output.split("\n\n") if f"[{rule}] " in paragraph.partition("\n")[0]]


def test_every_rule_has_an_example_and_every_example_a_rule():
    assert {example.rule for example in all_examples() if example.name == example.rule} == set(all_rules())
    assert {example.rule for example in all_examples()} == set(all_rules())


@each_example
def test_fails(example, lint, snapshot):
    result = lint(example, repaired=False)
    shown = paragraphs_of(example.rule, result.stdout)
    assert shown, result.stdout + result.stderr
    assert result.exit_code == int(" error[" in result.stdout)
    assert "\n\n".join(shown) + "\n" == snapshot(extension_class=OneTextFile)


@each_example
def test_passes(example, lint):
    result = lint(example, repaired=True)
    assert not paragraphs_of(example.rule, result.stdout)
    assert result.exit_code == 0, result.stdout + result.stderr
