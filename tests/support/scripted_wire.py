"""The scripted server's replies, in the shapes that vLLM gives them."""

import json
from itertools import islice

from aiohttp import web

from tests.support.toy_model import END, logprob_of, text_of

BLOCK = 128
_COUNTERS = {"prompt_tokens": "vllm:prompt_tokens_total", "generation_tokens": "vllm:generation_tokens_total"}
_CACHE_COUNTERS = {name: f"vllm:prefix_cache_{name}_total" for name in ("queries", "hits")}
_SPECULATION_COUNTERS = {
    name: f"vllm:spec_decode_num_{name}_total"
    for name in ("drafts", "draft_tokens", "verified_tokens", "accepted_tokens")
}


def models(script):
    model = {"id": script.served_name or script.model, "object": "model", "root": script.model}
    return {"object": "list", "data": [model | {"max_model_len": script.max_model_len}]}


def metrics(script, engines, started):
    lines = [f"process_start_time_seconds {started}"]
    names = _COUNTERS | (_SPECULATION_COUNTERS if script.proposal_length else {})
    names |= _CACHE_COUNTERS if script.prefix_cache != "unreported" else {}
    for engine, counts in enumerate(engines if script.counters else ()):
        lines.append(f'vllm:cache_config_info{{block_size="{BLOCK}",engine="{engine}"}} 1.0')
        labels = f'engine="{engine}",model_name="{script.served_name or script.model}"'
        lines += [f"{metric}{{{labels}}} {counts[name]}.0" for name, metric in names.items()]
        lines += [
            f'vllm:spec_decode_num_accepted_tokens_per_pos_total{{{labels},position="{at}"}} {counts[at]}.0'
            for at in range(script.proposal_length)
        ]
    return "\n".join(lines) + "\n"


def error_body(status, message):
    kind = "BadRequestError" if status == 400 else "InternalServerError"
    return {"error": {"message": message, "type": kind, "param": None, "code": status}}


def refusal(status, message):
    return web.json_response(error_body(status, message), status=status, headers={"Retry-After": "0"})


def delta(channel, text, tool=None):
    function = {"arguments": text} | ({"name": tool} if tool else {})
    return {channel: [{"index": 0, "function": function}] if channel == "tool_calls" else text}


def completion(body, tokens, scored):
    """`tokens` and `scored` pair each token of the answer and of the prompt with the target's distribution there."""
    reason = "stop" if tokens[-1][0] == END else "length"
    choice = {"index": 0, "text": "".join(text_of(number) for number, _ in tokens), "finish_reason": reason}
    if (count := body.get("logprobs")) is not None:
        choice["logprobs"] = {
            "tokens": [f"token_id:{number}" for number, _ in tokens],
            "token_logprobs": [logprob_of(*each) for each in tokens],
            "top_logprobs": [{f"token_id:{n}": value for n, value in _listed(*each, count).items()} for each in tokens],
        }
    if (count := body.get("prompt_logprobs")) is not None:
        rows = (_listed(*each, count) for each in scored[1:])
        choice["prompt_logprobs"] = [None, *({str(n): {"logprob": value} for n, value in row.items()} for row in rows)]
    return web.json_response({"object": "text_completion", "model": body["model"], "choices": [choice]})


def _listed(number, distribution, count):
    return {number: logprob_of(number, distribution)} | dict(islice(distribution.items(), count))


class Stream:
    def __init__(self, response, answer):
        self.response, self.answer, self.script, self.body = response, answer, answer.script, answer.body
        self.prompt_tokens, self.with_ids = len(answer.writer.prompt), answer.body.get("return_token_ids")
        self.sent = 0
        self.steps = []

    async def send(self, chunk):
        await self.response.write(f"data: {json.dumps(chunk)}\n\n".encode())

    async def open(self):
        ids = {"prompt_token_ids": self.answer.writer.prompt} if self.with_ids and self.script.token_ids else {}
        await self._send_choice({"delta": {"role": "assistant", "content": ""}}, False, **ids)

    async def fail(self, status, message):
        await self.send(error_body(status, message))
        await self.response.write(b"data: [DONE]\n\n")

    async def step(self, tokens, last, usage=True, reason=None):
        tool = None if self.sent else self.answer.tool
        self.sent += len(tokens)
        if self.script.swallows_chunks and not self.with_ids and not last and len(self.steps) % 3 == 1:
            return
        choice = {
            "delta": delta(self.answer.channel, "".join(text_of(number) for number, _ in tokens), tool),
            "finish_reason": (reason or self.answer.finish_reason) if last else None,
            "stop_reason": self.answer.stop_string,
            "logprobs": {"content": [self._logprob(*each) for each in tokens]} if self.body.get("logprobs") else None,
            "token_ids": [number for number, _ in tokens] if self.with_ids and self.script.token_ids else None,
        }
        await self._send_choice(choice, usage)

    def _logprob(self, number, distribution):
        drift = 0.4 if self.script.output == "drifted" else 0
        listed = _listed(number, distribution, self.body.get("top_logprobs", 0))
        entries = [{"token": f"token_id:{each}", "logprob": value - drift} for each, value in listed.items()]
        return entries[0] | {"top_logprobs": entries}

    async def close(self, usage=True):
        if usage and self.body["stream_options"].get("include_usage"):
            reported = (
                self.script.per_request_statistics and self.script.proposal_length and not self.answer.stop_string
            )
            statistics = {"metrics": {"speculative_decoding": self._statistics()}} if reported else {}
            await self.send(self._chunk([]) | {"usage": self._usage()} | statistics)
        await self.response.write(b"data: [DONE]\n\n")

    async def _send_choice(self, choice, usage, **more):
        chunk = self._chunk([{"index": 0, "logprobs": None, "finish_reason": None} | choice]) | more
        continuous = usage and self.body["stream_options"].get("continuous_usage_stats")
        await self.send(chunk | {"usage": self._usage()} if continuous else chunk)

    def _chunk(self, choices):
        head = {"id": "chatcmpl-0123456789abcdef", "object": "chat.completion.chunk", "created": 1700000000}
        return head | {"model": self.body["model"], "choices": choices}

    def _usage(self):
        total = self.prompt_tokens + self.sent
        return {"prompt_tokens": self.prompt_tokens, "total_tokens": total, "completion_tokens": self.sent}

    def _statistics(self):
        accepted = [count for _, count in self.steps]
        return {
            "acceptance_histogram": [accepted.count(count) for count in range(self.script.proposal_length + 1)],
            "num_spec_steps": len(self.steps),
            "num_accepted_draft_tokens": sum(accepted),
            "num_draft_tokens": sum(length for length, _ in self.steps),
            "num_spec_tokens": self.script.proposal_length,
        }
