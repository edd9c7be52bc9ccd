import csv
import gzip
import io
import json
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from specrecipe.base import workload
from specrecipe.base.defaults import BUILT_IN_WORKLOADS
from specrecipe.base.errors import InputError
from specrecipe.base.workload import Prompt, load_workload, parse_workload
from specrecipe.base.workload_rows import REQUEST_FIELDS
from tests.support.scripted_vllm import serve

EXPORTS = Path(__file__).parent / "workloads"  # model-written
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
    assert (loaded.digest, loaded.reading) == ("46da0f03ba69", 1)
    assert len(loaded.notes) == (name == "excel.csv")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", '{"prompt": "a"}\n\n{"text": "b"}', "a.jsonl, line 3 has no prompt"),
        ("a.jsonl", '{"prompt": "a"}\n{"prompt": "b"\n{"prompt": "c"}', "line 2 is not valid JSON"),
        ("a.jsonl", '{"prompt": "a"}\n{"prompt": "b\tc"}', "line 2 is not valid JSON: Invalid control character."),
        ("a.jsonl", '{"prompt": "a"}\n{"messages": [{"content": "b"}]}', "line 2 has a message without a role"),
        ("a.jsonl", '{"messages": [{"role": "system", "content": "b"}]}', "no message from the user"),
        ("a.jsonl", '{"prompt": "a", "temperature": NaN}', "line 1 holds NaN"),
        ("a.json", '["a", 3]', "a.json, row 2 has no prompt"),
        ("a.json", "[" * 100_000, "nested more than 64 deep"),
        ("a.json", '{"prompt": "a", "tools": ' + "[" * 70 + "]" * 70 + "}", "nested more than 64 deep"),
        ("a.csv", "id,text\n1,a", "no `prompt`"),
        ("a.csv", 'prompt,seed\n"two\nlines",1\nb,x\n', "a.csv, line 4 has 'x' for seed"),
        ("a.csv", "messages\n\"[{'role': 'user', 'content': 'cut\"", "line 2 has a conversation that cannot be read"),
        ("a.txt", '[\n  "a",\n  "b"\n]', "holds JSON rows"),
        ("a.csv", "id,prompt\n1,Hello, world\n", "line 2 has more cells"),
        ("a.csv", 'prompt\n"unclosed\nb\n', "line 2 is not valid CSV"),
        ("a.csv", "prompt,temperature\na,n/a", "line 2 has 'n/a' for temperature"),
        ("a.txt", "\n \n", "holds no prompts"),
        ("a.txt", b"fine\ncaf\xe9", "line 2 is not valid UTF-8"),
        ("a.jsonl.gz", gzip.compress(b'"a"', mtime=0)[:-9], "is a damaged gzip file"),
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


KEYS = st.sampled_from(
    ["prompt", "messages", "conversations", "body", "role", "content", "from", "value", "system"]
) | (st.sampled_from(["input", "instruction", "request", "tools", "tool_choice", "type", "text", "source"]))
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


def system(text):
    return {"role": "system", "content": text}


def read(*rows):
    return parse_workload("\n".join(map(json.dumps, rows)).encode(), "a.jsonl")


def table(*rows):
    file = io.StringIO()
    csv.writer(file).writerows(rows)
    return parse_workload(file.getvalue().encode(), "a.csv")


def asked(loaded):
    return sorted((prompt.messages for prompt in loaded.prompts), key=json.dumps)


BRIEF = [[system("Be brief."), user(f"Question {number}?")] for number in (0, 1)]


@pytest.mark.parametrize(
    ("name", "conversations"),
    [
        ("pandas-msgs.csv", BRIEF),
        ("msgs-str.jsonl", BRIEF),
        ("one-trace.json", BRIEF[1:]),
        ("litellm.jsonl", BRIEF),
        ("anthropic.jsonl", [[system("Be X"), user("hi")]]),
        ("title-word.csv", [[user("Hello there")], [user("Why is it so")]]),
    ],
)
def test_an_export_that_reading_1_misreads(name, conversations):
    loaded = load_workload(EXPORTS / name)
    assert (asked(loaded), loaded.reading) == (conversations, 2)
    title = ["In 1 row (first at title-word.csv, line 1), text above the header is skipped."]
    assert loaded.notes == (title if name == "title-word.csv" else [])


@pytest.mark.parametrize(
    ("name", "conversations"), [("langfuse.jsonl", BRIEF), ("alpaca.jsonl", [[user("Sum\n\n1 2")]])]
)
def test_an_export_with_its_own_name_for_the_prompt(name, conversations):
    loaded = load_workload(EXPORTS / name)
    assert (asked(loaded), loaded.notes) == (conversations, [])


@pytest.mark.parametrize(
    ("name", "message", "remedy"),
    [("as-txt.txt", "holds JSON rows", "Rename it"), ("lfs-pointer.txt", "is a Git LFS pointer", "git lfs pull")],
)
def test_a_file_that_is_not_what_its_name_says(name, message, remedy):
    with pytest.raises(InputError, match=message) as refusal:
        load_workload(EXPORTS / name)
    assert remedy in refusal.value.remedy


@pytest.mark.parametrize(
    ("data", "kind"),
    [
        (b"PAR1\x15\x04\xe9", "a Parquet file"),
        (b"PK\3\4\x14\0\xe9", "an Excel or zip file"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1", "an Excel file"),
        (b"ARROW1\0\0\xff", "not text"),
    ],
)
def test_a_binary_file_is_to_be_exported(data, kind):
    with pytest.raises(InputError, match=f"is {kind}") as refusal:
        parse_workload(data, "a")
    assert refusal.value.remedy.startswith("Export it")


@pytest.mark.parametrize("name", FORMS)
def test_a_gzipped_file_reads_as_its_content(name):
    data = FORMS[name].encode()
    assert parse_workload(gzip.compress(data), f"{name}.gz").digest == parse_workload(data, name).digest


def test_the_size_limit_holds_for_the_unpacked_file(monkeypatch):
    monkeypatch.setattr(workload, "MAX_WORKLOAD_BYTES", 1000)
    assert parse_workload(gzip.compress(b"a" * 1000), "a.gz").prompts
    with pytest.raises(InputError, match="once unpacked"):
        parse_workload(gzip.compress(b"a" * 1001), "a.gz")


def test_rows_that_ask_nothing_are_skipped_and_counted():
    loaded = load_workload(EXPORTS / "sharegpt-v3.json")
    assert asked(loaded) == [[user("hi")], [user("q")]]
    assert loaded.summary == "Read 2 distinct prompts from sharegpt-v3.json."
    assert loaded.notes == [
        "In 2 rows (first at sharegpt-v3.json, row 2), there is no message from the user, so the row is skipped."
    ]
    assert "In 1 row (first at a.csv, line 3)" in table(["id", "prompt"], [1, "a"], [2, ""], [3, "b"]).notes[0]


def test_one_distinct_prompt_among_several_rows_is_said():
    loaded = load_workload(EXPORTS / "redacted.jsonl")
    assert loaded.summary == "Read 1 distinct prompt from redacted.jsonl, not counting 3 repeats."
    assert loaded.notes == [
        "The 4 rows of redacted.jsonl hold one distinct prompt, so the intervals will be too narrow."
    ]
    assert loaded.reading == 1


@pytest.mark.parametrize("name", BUILT_IN_WORKLOADS)
def test_a_built_in_workload_needs_no_note(name):
    loaded = load_workload(name)
    assert (loaded.notes, loaded.reading) == ([], 1)


CHAT = [system("Be brief."), user('It\'s {"late"}\n {now}')]


@pytest.mark.parametrize("column", ["messages", "prompt", "input"])
@pytest.mark.parametrize("cell", [json.dumps(CHAT), repr(CHAT), "[" + "\n ".join(map(repr, CHAT)) + "]"])
def test_a_conversation_in_a_cell(column, cell):
    loaded = table([column, "tools", "stop"], [cell, repr(TOOLS), repr(["END"])])
    (prompt,) = loaded.prompts
    assert (prompt.messages, prompt.fields) == (CHAT, {"tools": TOOLS, "stop": ["END"]})
    assert (loaded.reading, loaded.notes) == (2, [])


@pytest.mark.parametrize(
    "row",
    [
        {"messages": CHAT, "model_parameters": {"tools": TOOLS, "top_p": 0.5, "stream": True}},
        {"input": {"messages": CHAT, "tools": TOOLS}, "modelParameters": {"top_p": "0.5", "max_tokens": "inf"}},
        {"input": json.dumps({"messages": CHAT, "tools": TOOLS}), "top_p": 0.5},
        {"input": {"args": [], "kwargs": {"messages": CHAT, "tools": TOOLS, "top_p": 0.5}}},
        {"messages": {}, "proxy_server_request": {"messages": CHAT, "tools": TOOLS, "extra_body": {"top_p": 0.5}}},
        {"custom_id": "a", "params": {"system": "Be brief.", "messages": CHAT[1:], "tools": TOOLS, "top_p": 0.5}},
    ],
)
def test_a_request_inside_a_log_entry(row):
    loaded = read(row)
    (prompt,) = loaded.prompts
    assert (prompt.messages, prompt.fields, loaded.notes) == (CHAT, {"tools": TOOLS, "top_p": 0.5}, [])


def test_a_langfuse_observation_that_is_no_request_is_skipped():
    others = [{"type": "TOOL", "input": "Paris"}, {"input": {"city": "Paris"}}, {"input": None}, {"input": [1]}]
    loaded = read({"type": "GENERATION", "input": "a"}, {"input": user("b")}, *others)
    assert asked(loaded) == [[user("a")], [user("b")]]
    assert loaded.notes[0].startswith("In 4 rows (first at a.jsonl, line 3)")


def test_a_cell_that_says_null_is_no_prompt():
    assert asked(table(["input", "modelParameters"], ["a", "null"], ["null", "null"])) == [[user("a")]]


def test_an_instructions_input_stays_text():
    rows = [{"instruction": "a", "input": ""}, {"instruction": "b", "input": '{"seed": 1}'}]
    assert asked(read(*rows)) == [[user("a")], [user('b\n\n{"seed": 1}')]]


def test_anthropics_tools_and_blocks_become_chat_completions():
    text, schema = {"type": "text", "text": "Go on."}, {"type": "object"}
    call = {"type": "tool_use", "id": "c", "name": "clock", "input": {"zone": "UTC"}}
    result = {"type": "tool_result", "tool_use_id": "c", "content": "Noon."}
    thought, image = {"type": "thinking", "thinking": "Hm.", "signature": "s"}, {"type": "image", "source": {}}
    loaded = read(
        {
            "messages": [user("Time?"), {"role": "assistant", "content": [thought, call]}, user([result, image, text])],
            "tools": [{"name": "clock", "description": "Tells it.", "input_schema": schema}],
            "tool_choice": {"type": "any"},
        }
    )
    (prompt,) = loaded.prompts
    called = {"id": "c", "type": "function", "function": {"name": "clock", "arguments": '{"zone": "UTC"}'}}
    assert prompt.messages == [
        user("Time?"),
        {"role": "assistant", "content": "", "tool_calls": [called]},
        {"role": "tool", "tool_call_id": "c", "content": "Noon."},
        user([text]),
    ]
    tool = {"type": "function", "function": {"name": "clock", "description": "Tells it.", "parameters": schema}}
    assert prompt.fields == {"tools": [tool], "tool_choice": "required"}
    assert loaded.notes[0].endswith("are left out: content.image, content.thinking.")
    assert loaded.reading == 2


@pytest.mark.parametrize(
    ("row", "note"),
    [
        ({"question": "a", "context": "b", "system_prompt": "c", "answer": "d"}, "left out: context, system_prompt."),
        ({"prompt": "a", "question": "b", "passage": "c", "contexts": ["d"]}, "left out: contexts, passage, question."),
        ({"input": "a", "modelParameters": '{"top_p": 0'}, "left out: modelparameters."),
        ({"prompt": "a", "Max Tokens": 3, "params.top_p": 1}, "left out: max tokens, params.top_p."),
        ({"prompt": "a", "model_parameters": {"n": 2, "ghp_" + "a" * 30: 1}}, "left out: n, others."),
        ({"messages": CHAT, "system": "Another."}, "left out: system."),
        ({"prompt": repr(CHAT)}, "looks like an exported request, and is sent as text."),
        ({"messages": [{"role": "customer", "content": "a"}]}, "an unusual role"),
        ({"body": {"messages": CHAT, "tools": [{"name": "a", "input_schema": {}}]}}, "in Anthropic's form"),
        ({"messages": [user(None)]}, "the last message is empty"),
        ({"prompt": "a", "max_tokens": 1.2}, "a count of tokens has a decimal point"),
        ({"tags": ["a"], "unknown": {"text": "b"}}, "the list named tags is used as the prompts."),
        ({"system": "b", "prompts": ["a"]}, "beside the list of prompts are left out: system."),
    ],
)
def test_what_is_left_out_or_doubtful_is_said_and_keeps_the_reading(row, note):
    loaded = read(row)
    (said,) = loaded.notes
    assert note in said
    assert loaded.reading == 1


@pytest.mark.parametrize(
    ("name", "content", "texts", "reading"),
    [
        ("a.txt", '{"a": 1}\n{"prompt": "b"} is JSON?', ['{"a": 1}', '{"prompt": "b"} is JSON?'], 1),
        ("a.csv", 'prompt\n"Define a, question, b"', ["Define a, question, b"], 1),
        ("a.csv", 'prompt\n"a\nid,input\nb,c"', ["a\nid,input\nb,c"], 1),
        ("a.csv", "prompt\na\nb; input; c\nd", ["a", "b; input; c", "d"], 1),
        ("a.json", '{"prompt": "a", "expected_params": {"stop": "b"}, "email_body": {"seed": 1}}', ["a"], 1),
        ("a.json", '{"messages": "{}", "proxy_server_request": {"prompt": "a"}}', ["a"], 2),
        ("a.json", '{"instruction": "a", "input": NaN}', ["a"], 1),
        ("a.csv", "Input\nprompt\na", ["a"], 1),
        ("a.csv", "Prompt,\nid,question\n1,a", ["a"], 2),
        ("a.csv", '"last, first",prompt,id\nx,a,1', ["a"], 2),
        ("a.csv", 'prompt,"last, first"\na,x', ["a"], 1),
        ("a.json", '{"input": "logs.db", "data": [{"prompt": "a"}]}', ["a"], 1),
        ("a.json", json.dumps([user("a"), {"role": "assistant", "content": [{"signature": "s"}]}]), ["a"], 1),
        ("a.json", json.dumps({"prompt": "a", "request": {"messages": [user("a")]}}), ["a"], 1),
        ("a.json", '{"input": ["a", "b"]}', ["a", "b"], 1),
    ],
)
def test_the_reading_rises_only_where_the_prompts_change(name, content, texts, reading):
    loaded = parse_workload(content.encode(), name)
    assert (asked(loaded), loaded.reading) == (sorted(([user(text)] for text in texts), key=json.dumps), reading)


@given(st.text(min_size=1).filter(str.strip))
@example(json.dumps(CHAT))
@example(repr(CHAT))
@example('{"prompt": "a"}')
def test_the_rows_that_render_writes_read_back_unchanged(text):
    messages = [{"role": "bing", "content": [{"type": "image", "source": text}]}, user(text)]
    fields = {"tools": [{"name": "a", "input_schema": {}}], "documents": "[1]", "input": text, "params": {"seed": 1}}
    for row, prompt in [
        ({"prompt": text}, Prompt.asking(text)),
        ({"body": {"messages": messages, **fields}}, Prompt(messages, fields)),
    ]:
        loaded = read(row)
        assert ([one.id for one in loaded.prompts], loaded.reading) == ([prompt.id], 1)


@pytest.mark.parametrize("name", REQUEST_FIELDS)
def test_a_rows_own_field_is_sent_as_it_is(name):
    is_nested = name in ("chat_template_kwargs", "response_format", "structured_outputs", "logit_bias")
    value = {"seed": 1, "enable_thinking": False} if is_nested else 3
    loaded = read({"prompt": "a", name: value})
    assert (loaded.prompts[0].fields, loaded.notes, loaded.reading) == ({name: value}, [], 1)


@pytest.mark.parametrize(
    ("name", "content", "note"),
    [
        ("a.jsonl", '"a"\n"c"\n{"url": "/v1/embeddings", "body": {"input": "b"}}', "not for a completion"),
        ("a.jsonl", '{"prompt": "redacted", "seed": 1}\n{"prompt": "redacted", "seed": 2}', "one distinct prompt"),
        ("a.txt", '{"text": "a"}\n{"text": "b"}\n', "JSON is sent as text"),
        ("a.tsv", 'prompt\tid\n"a\t1\nb\t2\nc"\t3\n', "a quote joins several lines"),
    ],
)
def test_a_doubt_about_several_rows_is_said(name, content, note):
    (said,) = parse_workload(content.encode(), name).notes
    assert note in said


def test_a_row_without_a_prompt_is_refused_with_the_fields_that_it_has():
    with pytest.raises(InputError, match="has no prompt, only id, utterance") as refusal:
        read({"utterance": "a", "id": 1})
    assert "Rename" in refusal.value.remedy
