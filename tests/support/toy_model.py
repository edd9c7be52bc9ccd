"""A toy language model. It scores any sequence as it would have written it, so that an audit can judge its answers."""

import json
import math
import random
import zlib
from itertools import accumulate, islice

_PROSE = "first we add the two sides and then divide by four so that each child gets nine red apples in all"
_FACTS = " 42 144 63 180 Tokyo Mercury October Au"
_MEAN_LEAD, _MEAN_STEP = 3.0, 1.0  # nats from the likeliest token to the second, and on from there
_UNLISTED = -25.0
_TEXTS = {}


def token(text):
    number = zlib.crc32(text.encode()) % 2**30
    _TEXTS[number] = text
    return number


def text_of(number):
    return _TEXTS.get(number, "")


_WORDS = [token(f" {word}") for word in _PROSE.split()]
_ASSISTANT, END = token("<assistant>"), token("<end>")


def prompt_ids(messages):
    return [*[token("<user>")] * 9, *map(token, json.dumps(messages).split()), _ASSISTANT]


def _normalised(tokens, gaps):
    total = math.log(sum(math.exp(-gap) for gap in gaps))
    return {each: -gap - total for each, gap in zip(tokens, gaps, strict=True)}


def _distribution(chance):
    steps = [chance.expovariate(1 / _MEAN_LEAD), *(chance.expovariate(1 / _MEAN_STEP) for _ in _WORDS[2:])]
    return _normalised(chance.sample(_WORDS, len(_WORDS)), [0, *accumulate(steps)])


def _sure_of(number):
    others = [each for each in _WORDS if each != number][:5]
    return _normalised([number, *others], [0, 8, 9, 10, 11, 12])


_DISTRIBUTIONS = [_distribution(random.Random(seed)) for seed in range(1009)]


def logprob_of(number, distribution):
    return distribution.get(number, _UNLISTED)


class Writer:
    """The target at some point of an answer. `writes` are pieces of text that it is sure of, over and over."""

    def __init__(self, ids, writes=(), knows_facts=True):
        start = ids.index(_ASSISTANT) + 1 if _ASSISTANT in ids else len(ids)
        self.prompt, self.answer = ids[:start], ids[start:]
        self._seed, self._writes, self._knows_facts = hash(tuple(self.prompt)), writes, knows_facts

    def distribution(self, at=None):
        """Log-probabilities, falling, for the token at this position of the answer. By default, for the next one."""
        answer = self.answer
        at = len(answer) if at is None else at
        if self._writes:
            return _sure_of(token(self._writes[at % len(self._writes)]))
        if not at and self._knows_facts:
            return _sure_of(token(_FACTS))
        if at >= 4 and answer[at - 1] not in _WORDS and len(set(answer[at - 4 : at])) == 1:
            return _sure_of(answer[at - 1])  # like a real model, it goes on with a loop that it finds itself in
        return _DISTRIBUTIONS[hash((self._seed, at, answer[at - 1] if at else 0)) % len(_DISTRIBUTIONS)]

    def choose(self, logits, chance, temperature=0, noise=0, penalty=0):
        """`noise` is the spread that rounding adds to each logit, and `penalty` holds back what was written before."""
        if penalty:
            logits = {each: logit - penalty * (each in self.answer) for each, logit in logits.items()}
        if noise:
            near = islice(logits.items(), None if temperature or penalty else 4)
            logits = {each: chance.gauss(logit, noise) for each, logit in near}
        if not temperature:
            return max(logits, key=logits.get)
        best = max(logits.values())
        return chance.choices(list(logits), [math.exp((logit - best) / temperature) for logit in logits.values()])[0]

    def wrong_guess(self, chance):
        """A fluent mistake, as a drafter makes: the second or third likeliest token."""
        return list(self.distribution())[chance.choice((1, 2))]
