"""Import, lint, render and logs agree on what a secret is. Every secret here is made up."""

import json
import shlex

import pytest
import yaml

from specrecipe import lint_paths
from specrecipe.base.secrets import safe_to_log
from tests.support.recipes import MINIMAL, recipe_with

WORD = "Sw0rdfish"
SECRETS = [
    ("REDIS_URL", f"redis://:{WORD}@cache:6379/0"),
    ("REDIS_URL", f"rediss://:a/b@c{WORD}=@cache:6380"),
    ("GIT", f"ghp_{WORD * 4}"),
    ("GIT", f"https://{WORD * 4}@git.example.com/a.git"),
    ("AZURE_STORAGE_KEY", WORD),
    ("AZURE_STORAGE_ACCOUNT_KEY", WORD),
    ("STORE", f"{(WORD * 10)[:86]}=="),
    ("STORE", f"DefaultEndpointsProtocol=https;AccountName=a;AccountKey={WORD};EndpointSuffix=example.com"),
    ("STORE", f"https://a.example.com/models?sv=2024&sig={WORD}"),
    ("OTEL_EXPORTER_OTLP_HEADERS", f"x-honeycomb-team={WORD}"),
    ("OTEL_EXPORTER_OTLP_TRACES_HEADERS", f"x-scope-orgid=a,Authorization=Basic {WORD}"),
    ("AWS_SECRET_ACCESS_KEY", f"/{(WORD * 5)[:39]}"),
    ("ENDPOINT", f"https://a.example.com/v1?api_key={WORD}"),
    ("EXTRA", json.dumps({"remote": {"password": WORD}})),
    ("VENDOR_KEY", WORD * 3),
    *((name, WORD) for name in ("PGPASSWORD", "REDIS_PASS", "REDISCLI_AUTH", "API_KEYS", "VLLM_API_KEY_OLD")),
    ("EXTRA", json.dumps({"secretAccessKey": WORD})),
    ("EXTRA", json.dumps({"accessToken": WORD})),
    ("HTTPS_PROXY", f"bob:{WORD}@proxy:3128"),
    ("REDIS_URL", f"redis://:a,{WORD}@cache"),
    ("DATABASE", f"host=db password={WORD}"),
    ("STORE", f"https://a.example.com/m?X-Amz-Signature={WORD}"),
    ("CLIENT", f"Bearer {WORD}"),
]
SETTINGS = [
    ("THINK_TOKEN", "<think>"),
    ("GOOGLE_APPLICATION_CREDENTIALS", "/var/run/keys/google.json"),
    ("HF_HUB_DISABLE_IMPLICIT_TOKEN", "true"),
    ("OTEL_EXPORTER_OTLP_HEADERS", "X-Scope-OrgID=tenant-a"),
    ("ENDPOINT", "http://collector:4317/v1/a@b"),
    ("SORT_KEY", "name"),
    ("EXTRA", json.dumps({"num_query_token": 32, "post_grad_custom_post_pass": "my.fusion"})),
    ("OTEL_EXPORTER_OTLP_TRACES_HEADERS", "x-env=prod,x-scope-orgid=team-auth"),
    ("AZURE_CLIENT_CERT_KEY", "client.pem"),
    ("ALLOW_CREDENTIALS", "yes"),
    ("HTTPS_PROXY", "http://proxy:3128"),
    ("REGION", "sk-bratislava-datacenter"),
    ("BYTES_PER_TOKEN", "large"),
]


def verdicts(name, value, cli, write_recipe):
    """Whether each of import, lint, render and a log lets the value through."""
    imported = cli("import", "--gpu", "MI300X", stdin=f"{name}={shlex.quote(value)} vllm serve a/b")
    path = write_recipe(recipe_with(vllm={"env": {name: value}}))
    linted, rendered = cli("lint", path), cli("render", path, "--as", "argv")
    log = safe_to_log(f"INFO {name}={value} is set")
    assert WORD not in "".join([*(run.stdout + run.stderr for run in (imported, linted, rendered)), log])
    kept = yaml.safe_load(imported.stdout)["vllm"].get("env") == {name: value}
    return kept, linted.exit_code == 0, rendered.exit_code == 0, value in log


@pytest.mark.parametrize(("name", "value"), SECRETS)
def test_a_secret_gets_through_nowhere(name, value, cli, write_recipe):
    assert verdicts(name, value, cli, write_recipe) == (False,) * 4


@pytest.mark.parametrize(("name", "value"), SETTINGS)
def test_a_setting_gets_through_everywhere(name, value, cli, write_recipe):
    assert verdicts(name, value, cli, write_recipe) == (True,) * 4


def test_a_models_token_inside_json_is_imported(cli):
    text = """vllm serve a/b --default-chat-template-kwargs '{"think_token": "<think>"}'"""
    args = yaml.safe_load(cli("import", "--gpu", "MI300X", stdin=text).stdout)["vllm"]["args"]
    assert args == {"default-chat-template-kwargs": {"think_token": "<think>"}}


@pytest.mark.parametrize(
    "sections",
    [
        {"vllm": {"args": {"api-ke": WORD}}},
        {"vllm": {"args": {"kv-transfer-config.kv_connector_extra_config.password": WORD}}},
        {"smoke": {"request": {"extra_headers": {"X-Auth": WORD}}}},
        {"tune": {"candidates": [{"method": "ngram", "options": {"api_key": WORD}}]}},
        {"kubernetes": {"alerts": {"runbook_url": f"https://me:{WORD}@wiki.example.com/alerts"}}},
        {"target": {"model": f"s3://me:{WORD}@bucket/model"}},
    ],
)
def test_a_secret_is_found_in_every_key_that_has_room_for_one(sections, cli, write_recipe):
    linted = cli("lint", write_recipe(recipe_with(**sections)))
    assert "error[plain-secret]" in linted.stdout
    assert WORD not in linted.stdout


def test_the_name_of_a_kubernetes_secret_is_shown(write_recipe):
    path = write_recipe(MINIMAL + "kubernetes:\n  secrets:\n    api_key: chat-api-key\n")
    assert [one.excerpt for one in lint_paths(path) if one.rule == "api-key-alone"] == ["    api_key: chat-api-key"]


def rendered_with(rows, cli, write_recipe):
    write_recipe("".join(json.dumps(row) + "\n" for row in rows), "rows.jsonl")
    return cli("render", write_recipe(recipe_with(smoke={"workload": "rows.jsonl"})), "--as", "manifests")


def test_no_secret_of_a_workload_reaches_the_manifests(cli, write_recipe):
    def asking(text, **fields):
        return {"body": {"messages": [{"role": "user", "content": text}], **fields}}

    tool = {"function": {"parameters": {"properties": {"password": {"type": "string"}}}}}
    rows = [asking("First.", api_key=WORD), asking("Second.", tools=[tool]), asking(f"Why is ghp_{WORD * 4} refused?")]
    run = rendered_with(rows, cli, write_recipe)
    assert WORD not in run.stdout + run.stderr
    assert ("First." in run.stdout, "Second." in run.stdout) == (True, True)
    assert "are left out: api_key." in run.stderr
    assert "1, such as rows.jsonl, line 3." in run.stderr
    assert "put the file on a volume" in rendered_with(rows[2:], cli, write_recipe).stderr


@pytest.mark.parametrize(
    ("prompt", "embedded"),
    [
        ("Why does postgresql://user:password@localhost/db fail?", True),
        ("curl -H 'Authorization: Bearer YOUR_API_KEY' fails with 401", True),
        ("What does a -----BEGIN PRIVATE KEY----- line mean?", True),
        ("Define this: bearer shares", True),
        (f"Why does postgresql://user:{WORD}@localhost/db fail?", False),
        (f'Debug this:\nexport OPENAI_API_KEY="{WORD}"', False),
        (f"Debug this:\nhf_{'abcDEF' * 6}", False),
    ],
)
def test_a_prompt_may_talk_about_secrets(prompt, embedded, cli, write_recipe):
    assert (rendered_with([{"prompt": prompt}], cli, write_recipe).exit_code == 0) == embedded


@pytest.mark.parametrize(
    ("value", "suppressed"),
    [
        ('" # specrecipe: ignore[plain-secret] why"', False),
        ("'a\n      # specrecipe: ignore[plain-secret] why\n      b'", False),
        ("|\n      # specrecipe: ignore[plain-secret] why", False),
        ("| # specrecipe: ignore[plain-secret] why\n      text", True),
        ('"a # specrecipe: ignore[no-floor] b"  # specrecipe: ignore[plain-secret] why', True),
    ],
)
def test_only_a_real_comment_suppresses(value, suppressed, write_recipe):
    rules = {one.rule for one in lint_paths(write_recipe(f"{MINIMAL}  env:\n    HF_TOKEN: {value}\n"))}
    assert ("plain-secret" not in rules, "bad-suppression" in rules) == (suppressed, False)
