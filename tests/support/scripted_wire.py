"""The scripted server's replies, in the shapes that vLLM gives them."""

import json

from aiohttp import web

_COUNTERS = {"prompt_tokens": "vllm:prompt_tokens_total", "generation_tokens": "vllm:generation_tokens_total"}
_SPECULATION_COUNTERS = {
    name: f"vllm:spec_decode_num_{name}_total" for name in ("drafts", "draft_tokens", "accepted_tokens")
}


def models(script):
    model = {"id": script.served_name or script.model, "object": "model", "root": script.model}
    return {"object": "list", "data": [model | {"max_model_len": script.max_model_len}]}


def metrics(script, engines, started):
    lines = [f"process_start_time_seconds {started}"]
    names = _COUNTERS | (_SPECULATION_COUNTERS if script.proposal_length else {})
    for engine, counts in enumerate(engines if script.counters else ()):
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


def delta(channel, text):
    return {channel: [{"index": 0, "function": {"arguments": text}}] if channel == "tool_calls" else text}


class Stream:
    def __init__(self, response, script, body, prompt_tokens):
        self.response, self.script, self.body, self.prompt_tokens = response, script, body, prompt_tokens
        self.sent = 0
        self.steps = []

    async def send(self, chunk):
        await self.response.write(f"data: {json.dumps(chunk)}\n\n".encode())

    async def open(self):
        await self._send_choice({"delta": {"role": "assistant", "content": ""}}, usage=False)

    async def step(self, tokens, last, usage=True, reason="length"):
        self.sent += len(tokens)
        text = "".join(token.text for token in tokens)
        choice = {
            "delta": delta(self.script.channel, text),
            "finish_reason": reason if last else None,
            "logprobs": {"content": list(map(_logprob, tokens))} if self.body.get("logprobs") else None,
        }
        await self._send_choice(choice, usage)

    async def close(self, usage=True):
        if usage and self.body["stream_options"].get("include_usage"):
            reported = self.script.per_request_statistics and self.script.proposal_length
            statistics = {"metrics": {"speculative_decoding": self._statistics()}} if reported else {}
            await self.send(self._chunk([]) | {"usage": self._usage()} | statistics)
        await self.response.write(b"data: [DONE]\n\n")

    async def _send_choice(self, choice, usage):
        chunk = self._chunk([{"index": 0, "logprobs": None, "finish_reason": None} | choice])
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


def _logprob(token):
    chosen = {"token": f"token_id:{token.id}", "logprob": token.logprob}
    rival = {"token": f"token_id:{token.rival}", "logprob": token.logprob - token.lead}
    return chosen | {"top_logprobs": [chosen, rival]}
