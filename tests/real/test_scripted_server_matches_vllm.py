"""Whatever the scripted server says, real vLLM says too: the same fields, of the same types, in the same places."""

import json
import re
import subprocess
import urllib.error
import urllib.request

import pytest
from prometheus_client.parser import text_string_to_metric_families

from specrecipe.probe.counters import METRICS
from specrecipe.render.kubernetes.promql import VERIFIED
from tests.lab.direct_http import open_directly
from tests.support import scripted_wire
from tests.support.scripted_vllm import serve

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
CHAT = {
    "model": MODEL,
    "messages": [{"role": "user", "content": "Explain rain."}],
    "max_tokens": 2,
    "temperature": 0,
    "stream": True,
    "stream_options": {"include_usage": True, "continuous_usage_stats": True},
    "logprobs": True,
    "top_logprobs": 2,
    "return_tokens_as_token_ids": True,
    "return_token_ids": True,
}
COMPLETION = {"model": MODEL, "prompt": [504, 3365, 314], "max_tokens": 1, "return_tokens_as_token_ids": True}


@pytest.fixture
def ask_both(cpu_server):
    with serve(model=MODEL, max_model_len=512, api_key=cpu_server.api_key) as scripted:
        yield lambda path, body=None, key=cpu_server.api_key: [
            ask(server.url + path, body, key) for server in (scripted, cpu_server)
        ]


def ask(url, body, key):
    headers = {"Content-Type": "application/json", "Authorization": f"Bearer {key}"}
    request = urllib.request.Request(url, body and json.dumps(body).encode(), headers)
    try:
        response = open_directly(request, timeout=300)
    except urllib.error.HTTPError as refusal:
        response = refusal
    with response:
        return response.status, response.read().decode()


def shape(value, path=""):
    """Every path to a value that is not null, with its type. Token ids in keys are left out."""
    if isinstance(value, dict):
        return {leaf for key, item in value.items() for leaf in shape(item, f"{path}.{re.sub('[0-9]+$', 'N', key)}")}
    if isinstance(value, list):
        return {leaf for item in value for leaf in shape(item, f"{path}[]")}
    return set() if value is None else {(path, type(value).__name__)}


@pytest.mark.parametrize(
    ("path", "body", "key", "status"),
    [
        ("/version", None, {"key": "wrong"}, 200),
        ("/v1/models", None, {}, 200),
        ("/v1/models", None, {"key": "wrong"}, 401),
        ("/v1/chat/completions", CHAT, {"key": "wrong"}, 401),
        ("/v1/chat/completions", CHAT | {"max_tokens": 513}, {}, 400),
        ("/v1/completions", COMPLETION | {"logprobs": 5}, {}, 200),
        ("/v1/completions", COMPLETION | {"prompt_logprobs": 1}, {}, 200),
        ("/v1/completions", COMPLETION | {"logprobs": 21}, {}, 400),
        ("/v1/completions", COMPLETION | {"prompt": [504] * 512}, {}, 400),
    ],
)
def test_plain_replies(ask_both, path, body, key, status):
    (our_status, ours), (real_status, real) = ask_both(path, body, **key)
    assert our_status == real_status == status
    assert set() < shape(json.loads(ours)) <= shape(json.loads(real))


def test_health_needs_no_key(ask_both):
    assert ask_both("/health", key="wrong") == [(200, ""), (200, "")]


def test_a_stream(ask_both):
    ours, real = (text.removesuffix("\n\n").split("\n\n") for _, text in ask_both("/v1/chat/completions", CHAT))
    assert ours.pop() == real.pop() == "data: [DONE]"
    for our_event, real_event in zip(ours, real, strict=True):
        our_chunk, real_chunk = (json.loads(event.removeprefix("data: ")) for event in (our_event, real_event))
        assert shape(our_chunk) <= shape(real_chunk)


def test_a_stop_string_is_named_and_loses_the_statistics(ask_both):
    for _, text in ask_both("/v1/chat/completions", CHAT | {"max_tokens": 200, "stop": [" the"]}):
        *_, last, usage, _ = (event.removeprefix("data: ") for event in text.removesuffix("\n\n").split("\n\n"))
        assert json.loads(last)["choices"][0]["stop_reason"] == " the"
        assert not (json.loads(usage).get("metrics") or {}).get("speculative_decoding")


def test_a_refusal_of_log_probabilities_comes_inside_the_stream(ask_both):
    for status, text in ask_both("/v1/chat/completions", CHAT | {"top_logprobs": 21}):
        refusal, end = text.removeprefix("data: ").removesuffix("\n\n").split("\n\n")
        assert (status, json.loads(refusal)["error"]["code"], end) == (200, 400, "data: [DONE]")


def test_metrics(ask_both):
    ours, real = (
        [(s.name, s.labels.items()) for family in text_string_to_metric_families(text) for s in family.samples]
        for _, text in ask_both("/metrics", key="wrong")
    )
    assert [name for name, labels in ours if not any(name == other and labels <= its for other, its in real)] == []
    assert {name for name, *_ in ours} == {*METRICS, VERIFIED}


_BUILD_WITH_VLLM = """
import json
from vllm.entrypoints.generate.base.protocol import DeltaFunctionCall, DeltaMessage, DeltaToolCall
from vllm.entrypoints.serve.engine.protocol import ErrorInfo, ErrorResponse
error = ErrorResponse(error=ErrorInfo(message="m", type="InternalServerError", code=500))
call = DeltaToolCall(index=0, function=DeltaFunctionCall(name="f", arguments="a"))
print(json.dumps([error.model_dump(), DeltaMessage(reasoning="r", tool_calls=[call]).model_dump()]))
"""


def test_what_a_healthy_server_never_sends(lab):
    """An error within a stream, reasoning and tool calls come from vLLM's own models of them."""
    built = subprocess.run([lab.python, "-c", _BUILD_WITH_VLLM], capture_output=True, text=True)
    assert built.returncode == 0, built.stderr
    error, delta = json.loads(built.stdout.splitlines()[-1])
    assert scripted_wire.error_body(500, "m") == error
    assert shape(scripted_wire.delta("reasoning", "r") | scripted_wire.delta("tool_calls", "a", "f")) <= shape(delta)
