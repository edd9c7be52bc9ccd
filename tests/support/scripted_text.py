"""What the scripted model writes: the same words for the same prompt, unless the script spoils them."""

import json
import random
from typing import NamedTuple

_PROSE = "first we add the two sides and then divide by four so that each child gets nine red apples in all"
_WORDS = _PROSE.split()
_SALAD = ("мир", "数据", "tion", "مرح", "ing", "नम", "étr")
_FACTS = " 42 144 63 180 Tokyo Mercury October Au"
NEAR_TIE_AT, CLEAR_CHOICE_AT = 5, 6


class Token(NamedTuple):
    id: int
    text: str
    rival: int
    lead: float
    logprob: float = -0.5


def answer_tokens(script, messages, count):
    chance = random.Random(json.dumps(messages))
    ids = chance.choices(range(len(_WORDS)), k=count)
    tokens = [Token(n, f" {_WORDS[n]}", n + 100, 0.05 if at == NEAR_TIE_AT else 2.5) for at, n in enumerate(ids)]
    if script.output != "ignorant":
        tokens[0] = tokens[0]._replace(text=_FACTS)
    parting = {"near-tie": NEAR_TIE_AT, "corrupt": CLEAR_CHOICE_AT}.get(script.output, count)
    if parting < count:
        turn = tokens[parting]
        tokens[parting:] = [turn._replace(id=turn.rival, rival=turn.id, text=" however"), *tokens[:parting:-1]]
    spoil = {
        "drifted": lambda token: token._replace(logprob=token.logprob - 0.4),
        "empty": lambda token: token._replace(text=""),
        "looping": lambda token: token._replace(text=" and again"),
        "garbled": lambda token: token._replace(text=chance.choice(_SALAD)),
    }.get(script.output)
    return list(map(spoil, tokens)) if spoil else tokens
