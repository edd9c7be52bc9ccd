"""What the scripted server writes: its target's tokens, unless the script spoils them."""

import json
import random

from tests.support.toy_model import END, Writer, text_of, token

_SALAD = ("мир", "数据", "tion", "مرح", "ing", "नम", "étr")
_SPOILT = {"empty": ("",), "looping": (" and again",), "garbled": _SALAD, "bangs": ("!",)}
_OBJECT = ('{"city"', ': "Paris"', ', "capital"', ": true", "}")
_CALL = ('{"city"', ': "Paris"', "}")
BROKEN_CALLS = {
    "cut-arguments": ("tool_calls", _CALL[:-1]),
    "mangled-arguments": ("tool_calls", ('{"city"', ': "ParisParis"', "}")),
    "endless-arguments": ("tool_calls", ('{"city"', ': "', *["Paris"] * 999)),
    "unparsed-call": ("content", ("<tool_call>", '{"name": "get_weather", "arguments": ', *_CALL, "}")),
    "unparsed-python": ("content", ("[get_weather(", 'city="Paris")]')),
    "swallowed-call": ("content", ("", "")),
}


def writer_for(script, ids):
    return Writer(ids, script.target_writes, knows_facts=script.output != "ignorant")


class Answer:
    def __init__(self, script, body, ids, number):
        self.script, self.body, self.number = script, body, number
        self.writer = writer_for(script, ids)
        self.chance = random.Random(number)
        self.channel, self.tool, self.hit_the_cache, self.stop_string = script.channel, None, False, None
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
            if broken == "reluctant" and self.body["tool_choice"] == "auto":
                return ("It is", " sunny.")
            self.channel, pieces = BROKEN_CALLS.get(broken, ("tool_calls", _CALL))
            self.tool = self.body["tools"][0]["function"]["name"]
            return pieces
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
            may_end = len(writer.answer) >= self.body.get("min_tokens", 0)
            allowed = distribution if may_end else {each: p for each, p in distribution.items() if each != END}
            chosen = writer.choose(allowed, self.chance, temperature, script.noise, penalty)
        writer.answer.append(chosen)
        if text_of(chosen) in (self.body.get("stop") or ()):
            self.stop_string, self.finish_reason = text_of(chosen), "stop"
        return chosen, distribution

    def _is_spoilt(self, running):
        script = self.script
        return (
            running >= script.spoilt_from_running
            and len(self.writer.answer) >= script.spoilt_from_token
            and len(self.writer.prompt) >= script.spoilt_from_prompt_tokens
            and (self.hit_the_cache or not script.spoilt_after_cache_hits)
            and self.number % script.spoilt_one_request_in == 0
            and self.chance.random() < script.spoilt_share
        )
