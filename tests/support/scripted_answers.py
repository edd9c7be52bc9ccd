"""What the scripted server writes: its target's tokens, unless the script spoils them."""

import json
import random

from tests.support.toy_model import Writer, token

_SALAD = ("мир", "数据", "tion", "مرح", "ing", "नम", "étr")
_SPOILT = {"empty": ("",), "looping": (" and again",), "garbled": _SALAD, "bangs": ("!",)}
_OBJECT = ('{"city"', ': "Paris"', ', "capital"', ": true", "}")
_CALL = ('{"city"', ': "Paris"', "}")


def writer_for(script, ids):
    return Writer(ids, script.target_writes, knows_facts=script.output != "ignorant")


class Answer:
    def __init__(self, script, body, ids, number):
        self.script, self.body, self.number = script, body, number
        self.writer = writer_for(script, ids)
        self.chance = random.Random(number)
        self.channel, self.tool = script.channel, None
        self.fixed = self._fixed_pieces()
        self.replay = body.get("top_logprobs") and script.replays.get(json.dumps(body["messages"]))
        limit = min(body.get("max_tokens") or body["max_completion_tokens"], script.longest_answer or 2**31)
        self.length = min(limit, len(self.fixed)) if self.fixed else limit
        self.finish_reason = "stop" if self.fixed and self.length == len(self.fixed) else "length"

    def _fixed_pieces(self):
        """The answer to a request for JSON or for a tool call."""
        broken = self.script.broken_format
        if (self.body.get("response_format") or {}).get("type") == "json_schema":
            self.channel = "content"
            return ("{", *_OBJECT) if broken == "schema" else _OBJECT
        if self.body.get("tools") and json.dumps(self.body["messages"]).count('"Call '):
            name = self.body["tools"][0]["function"]["name"]
            if broken == "unparsed-call":
                self.channel = "content"
                return ("<tool_call>", f'{{"name": "{name}", "arguments": ', *_CALL, "}")
            self.channel, self.tool = "tool_calls", name
            return _CALL[:-1] if broken == "arguments" else _CALL
        return ()

    def next_token(self, running=1):
        """The token, and the target's distribution there."""
        script, writer = self.script, self.writer
        distribution = writer.distribution()
        if self.replay:
            chosen, distribution = self.replay[len(writer.answer)]
        elif self.fixed:
            chosen = token(self.fixed[len(writer.answer)])
        elif script.output in _SPOILT and self._is_spoilt(running):
            chosen = token(self.chance.choice(_SPOILT[script.output]))
        elif script.output == "corrupt" and writer.answer and self._is_spoilt(running):
            chosen = writer.wrong_guess(self.chance)
        else:
            penalty = script.penalty if self.body.get("repetition_penalty") != 1 else 0
            temperature = self.body.get("temperature", 1) * script.temperature_factor
            chosen = writer.choose(distribution, self.chance, temperature, script.noise, penalty)
        writer.answer.append(chosen)
        return chosen, distribution

    def _is_spoilt(self, running):
        script = self.script
        return (
            running >= script.spoilt_from_running
            and len(self.writer.answer) >= script.spoilt_from_token
            and len(self.writer.prompt) >= script.spoilt_from_prompt_tokens
            and self.number % script.spoilt_one_request_in == 0
            and self.chance.random() < script.spoilt_share
        )
