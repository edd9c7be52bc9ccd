import json

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from specrecipe.base import workload
from specrecipe.base.defaults import BUILT_IN_WORKLOADS
from specrecipe.base.errors import InputError
from specrecipe.base.workload import load_workload, parse_workload
from tests.support.scripted_vllm import serve

TEXTS = ["Wie spät ist es, bitte?", 'Say "你好"; then stop.']
TOOLS = [{"type": "function", "function": {"name": "clock"}}]


def user(text):
    return {"role": "user", "content": text}


def lines(make_row):
    return "".join(json.dumps(make_row(text), ensure_ascii=False) + "\n" for text in TEXTS)


FORMS = {
    "prompt.jsonl": lines(lambda text: {"id": 7, "prompt": text}),
    "question.jsonl": "\n" + lines(lambda text: {"question": text, "answer": "4"}) + "\n\n",
    "messages.jsonl": lines(lambda text: {"messages": [user(text), {"role": "assistant", "content": "No."}]}),
    "bare-messages.jsonl": lines(lambda text: [user(text)]),
    "batch.jsonl": lines(lambda text: {"custom_id": "a", "body": {"model": "gpt", "messages": [user(text)]}}),
    "sharegpt.json": json.dumps(
        [{"conversations": [{"from": "human", "value": text}, {"from": "gpt", "value": "No."}]} for text in TEXTS]
    ),
    "strings.json": json.dumps(TEXTS, indent=2),
    "wrapped.json": json.dumps({"version": 1, "data": [{"Prompt": text} for text in TEXTS]}),
    "lines-in.json": lines(lambda text: {"prompt": text}),
    "no-suffix": lines(lambda text: {"prompt": text}),
    "repeats.txt": "\n\n".join(TEXTS + TEXTS[::-1]),
    "commas.csv": 'id,prompt\n1,"Wie spät ist es, bitte?"\n2,"Say ""你好""; then stop."\n',
    "excel.csv": 'sep=;\nOur prompts;\n\n Question ;id\nWie spät ist es, bitte?;1\n;\n"Say ""你好""; then stop.";2\n',
    "tabs.tsv": "prompt\tid\n" + "".join(f"{text}\t1\n" for text in TEXTS),
}


@pytest.mark.parametrize("name", FORMS)
@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_every_form_gives_the_same_prompts(name, encoding, newline):
    loaded = parse_workload(FORMS[name].replace("\n", newline).encode(encoding), name)
    assert sorted(prompt.messages[0]["content"] for prompt in loaded.prompts) == sorted(TEXTS)
    assert loaded.digest == parse_workload("\n".join(TEXTS).encode(), "plain.txt").digest


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", '{"prompt": "a"}\n\n{"text": "b"}', "a.jsonl, line 3 has no prompt"),
        ("a.jsonl", '{"prompt": "a"}\n{"prompt": "b"\n{"prompt": "c"}', "line 2 is not valid JSON"),
        ("a.jsonl", '{"prompt": "a"}\n{"messages": [{"content": "b"}]}', "line 2 has a message without a role"),
        ("a.jsonl", '{"messages": [{"role": "system", "content": "b"}]}', "no message from the user"),
        ("a.jsonl", '{"prompt": "a", "temperature": NaN}', "line 1 holds NaN"),
        ("a.json", '["a", 3]', "a.json, row 2 has no prompt"),
        ("a.json", "[" * 100_000, "nested more than 64 deep"),
        ("a.json", '{"prompt": "a", "tools": ' + "[" * 70 + "]" * 70 + "}", "nested more than 64 deep"),
        ("a.csv", "id,text\n1,a", "no `prompt`"),
        ("a.csv", 'id,prompt\n1,"two\nlines"\n2,\n', "a.csv, line 4 has no prompt"),
        ("a.csv", "id,prompt\n1,Hello, world\n", "line 2 has more cells"),
        ("a.csv", 'prompt\n"unclosed\nb\n', "line 2 is not valid CSV"),
        ("a.csv", "prompt,temperature\na,n/a", "line 2 has 'n/a' for temperature"),
        ("a.txt", "\n \n", "holds no prompts"),
        ("a.txt", b"fine\ncaf\xe9", "line 2 is not valid UTF-8"),
        ("a.parquet", b"PAR1\x15\0\x15", "is not text"),
        ("a.yaml", "- prompt: a", "is not a format"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_bad_row_is_named(name, content, message):
    with pytest.raises(InputError, match=message):
        parse_workload(content if isinstance(content, bytes) else content.encode(), name)


def test_numbers_and_roles_as_spreadsheets_and_people_write_them():
    (prompt,) = parse_workload(b"prompt;temperature;max_tokens\na;0,5; 32 ", "a.csv").prompts
    assert prompt.fields == {"temperature": 0.5, "max_tokens": 32}
    (prompt,) = parse_workload(b'{"messages": [{"role": " USER", "content": "a"}]}', "a.jsonl").prompts
    assert prompt.messages == [user("a")]


def test_a_file_past_the_size_limit_is_refused_unread(tmp_path):
    with (tmp_path / "huge.jsonl").open("wb") as file:
        file.truncate(workload.MAX_WORKLOAD_BYTES + 1)
    with pytest.raises(InputError, match="larger than"):
        load_workload(tmp_path / "huge.jsonl")


@pytest.mark.parametrize("name", ["a.txt", "a.csv", "a.jsonl"])
def test_a_file_past_the_row_limit_is_refused(name, monkeypatch):
    monkeypatch.setattr(workload, "MAX_ROWS", 3)
    with pytest.raises(InputError, match="more than 3 rows"):
        parse_workload(b'"prompt"\n' + b'"a"\n' * 4, name)


KEYS = st.sampled_from(["prompt", "messages", "conversations", "body", "role", "content", "from", "value", "system"])
JSON = st.recursive(
    st.none() | st.integers() | st.sampled_from(["", "user", "assistant", "\ud800"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=6,
)
TABLES = st.text('prompt,;"\n\t [', max_size=20).map(lambda text: f"prompt,tools\n{text}".encode())


@given(
    st.binary(max_size=40) | TABLES | JSON.map(lambda value: json.dumps(value).encode()),
    st.sampled_from(["a.jsonl", "a.csv", "a.txt", "a"]),
)
@example(b"1" * 5000, "a.json")
def test_no_bytes_cause_a_traceback(data, name):
    try:
        prompts = parse_workload(data, name).prompts
    except InputError as error:
        assert name in error.message
    else:
        assert all(isinstance(message["role"], str) for prompt in prompts for message in prompt.messages)


@pytest.mark.parametrize("name", BUILT_IN_WORKLOADS)
def test_a_built_in_workload_has_a_hundred_distinct_prompts(name):
    assert name in BUILT_IN_WORKLOADS
    assert len(load_workload(name).prompts) >= 100


def test_gsm8k_reads_as_it_is_published(shared_data):
    assert len(load_workload(shared_data / "prompts" / "gsm8k-200.jsonl").prompts) == 200


def test_a_rows_own_fields_are_sent_along(smoke_at, tmp_path):
    rows = [
        {"prompt": "a", "tools": TOOLS, "answer": "4", "temperature": 0.7, "max_tokens": 9999},
        {
            "body": {
                "model": "gpt",
                "stream": False,
                "messages": [user("b")],
                "response_format": {"type": "json_object"},
            }
        },
    ]
    (tmp_path / "own.jsonl").write_text("\n".join(map(json.dumps, rows)))
    load = {"workload": "own.jsonl", "request": {"top_p": 0.9}, "skip": ["known-answers", "long-prompt"]}
    with serve() as server:
        assert smoke_at(server.url, smoke=load).exit_code == 0
    sent = {body["messages"][0]["content"]: body for body in server.bodies}
    assert (sent["a"]["tools"], sent["a"]["temperature"], sent["a"]["max_tokens"]) == (TOOLS, 0.7, 24)
    assert "answer" not in sent["a"]
    assert (sent["b"]["model"], sent["b"]["stream"], sent["b"]["top_p"]) == ("org/target", True, 0.9)
    assert sent["b"]["response_format"] == {"type": "json_object"}
