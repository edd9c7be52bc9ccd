from specrecipe.lint.rule import all_rules


def test_it_lists_every_rule_with_its_severity(cli):
    rows = [line.split()[:2] for line in cli("rules").stdout.splitlines()]
    assert rows == [[rule.name, rule.severity] for rule in all_rules().values()]


def test_it_explains_one(cli, snapshot):
    assert cli("rules", "unfit-backend").stdout == snapshot


def test_a_rule_of_the_format_offers_no_suppression(cli):
    assert "ignore[" not in cli("rules", "unknown-key").stdout


def test_a_misspelt_name_gets_a_suggestion(cli):
    result = cli("rules", "drafter-widht")
    assert (result.exit_code, result.stdout) == (2, "")
    assert "Did you mean drafter-width?" in result.stderr


def test_the_name_of_a_smoke_check_is_explained(cli):
    assert "audit is a check of the smoke test" in cli("rules", "audit").stderr


def test_every_rule_says_why_it_matters():
    assert [rule.name for rule in all_rules().values() if not rule.why] == []
