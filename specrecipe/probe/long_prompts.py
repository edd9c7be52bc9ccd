"""Checks that send a long built-in prompt: alone, beside short ones, and again for the prefix cache."""

import random
import uuid

from ..base.errors import FaultError
from ..base.events import Stage
from ..base.result import Check, Level, Result, Status
from ..base.workload import Prompt
from .drafting import long_prompt_check
from .replies import BAD_REQUEST
from .rounds import Round
from .traffic import Batch, Exchange
from .visit import UNCONSTRAINED, Visit, skipped, skipped_if_refused

# Each is one token in the common vocabularies, so a count of words is a count of tokens.
_FILLER = "the old man and his dog went down to see a small boat on that wide river at night"
_ANSWER_TOKENS = 64
SHORT_PROMPTS, _MIXED_CONCURRENCY = 6, 4
_PREFIX_TOKENS = 8192
# With a drafter, the last block is not reused. A linear-attention model has blocks of thousands of tokens.
_FEWEST_BLOCKS, _USUAL_BLOCK = 3, 16


async def alone(visit: Visit, levels: list[Level]) -> tuple[Check, list[Exchange]]:
    words = _words(visit)
    visit.on_event(Stage("Sending a long prompt"))
    for attempts_left in (2, 1, 0):
        last = Round(visit.meter, Batch([_long_prompt(words)], 1, {**UNCONSTRAINED, "max_tokens": _ANSWER_TOKENS}))
        try:
            await last.run(visit.on_event)
            break
        except FaultError as fault:
            if not last.batch.started:
                raise
            if fault.kind != BAD_REQUEST or not attempts_left:
                return skipped_if_refused("long-prompt", fault, f"On a prompt of about {words} tokens"), []
            words = words * 2 // 3
    (sample,) = last.samples()
    drafts = None if last.from_counters and last.other_traffic else sample.drafts
    check = long_prompt_check(visit.settings, levels, sample.prompt_tokens, drafts, sample.output_tokens)
    return check, last.batch.finished


async def beside_short(visit: Visit, long: Prompt) -> tuple[Check, list[Exchange]]:
    """The first short requests run during the prefill of the long prompt, and the later ones during its answer."""
    name = "long-beside-short"
    short = [Prompt.asking(f"Explain how to add {n} and {7 * n + 12}.") for n in range(SHORT_PROMPTS)]
    fields = {**UNCONSTRAINED, "max_tokens": _ANSWER_TOKENS}
    try:
        exchanges = await visit.send(
            "Sending the long prompt beside short ones", [long, *short], _MIXED_CONCURRENCY, fields
        )
    except FaultError as fault:
        return skipped_if_refused(name, fault, "With short requests beside a long one"), []
    message = f"{len(short)} short requests were answered beside the long one."
    return Check(name=name, status="pass", message=message), exchanges


async def prefix_cache(visit: Visit, baseline: Result | None) -> tuple[Check, float | None, list[Exchange]]:
    """Also returns the cached share and the answer. Some models cache a prefix only the second time they see it."""
    name = "prefix-cache"
    prompts = [_long_prompt(min(_words(visit), _PREFIX_TOKENS))]
    fields = {**UNCONSTRAINED, "max_tokens": 1, "cache_salt": uuid.uuid4().hex}
    start = await visit.meter.read()
    if start is None or start.cache is None:
        return skipped(name, "it needs the prefix cache counters from the /metrics of a single replica"), None, []
    if min(_words(visit), _PREFIX_TOKENS) < _FEWEST_BLOCKS * (start.cache.block_size or _USUAL_BLOCK):
        return skipped(name, f"the long prompt is shorter than {_FEWEST_BLOCKS} blocks of the cache"), None, []
    # The engines of one server each have a cache, and take requests in turn.
    repeats = visit.settings.deployment.layout.get("data_parallel", 1)
    try:
        sent = await visit.send("Repeating a prefix", prompts * 2 * repeats, 1, fields)
        before = await visit.meter.read_after(start, len(sent))
        last = await visit.send("Repeating a prefix", prompts, 1, fields | {"max_tokens": _ANSWER_TOKENS})
        ((_, reply),) = last
        after = await visit.meter.read_after(before, reply.tokens)
    except FaultError as fault:
        return skipped_if_refused(name, fault, "On a repeated prompt"), None, []
    if not (before and after and before.cache and after.cache):
        return skipped(name, "it needs the prefix cache counters from the /metrics of a single replica"), None, []
    asked, hits = after.cache.queries - before.cache.queries, after.cache.hits - before.cache.hits
    usual = baseline.cached_share if baseline else None
    if not asked and not usual:
        return skipped(name, "prefix caching is off"), None, []
    if hits and asked > 1.1 * reply.prompt_tokens:
        return skipped(name, "other traffic used the cache meanwhile"), None, last
    share = min(hits / reply.prompt_tokens, 1)
    return _cache_check(share, usual, visit), share, last if hits else []


def _cache_check(share: float, usual: float | None, visit: Visit) -> Check:
    message = f"{share:.0%} of a repeated prompt came from the cache"
    message += "." if usual is None else f", and {usual:.0%} without speculation."
    status: Status = "pass"
    if not share or share < (usual or 0) / 2:
        status = "fail" if visit.settings.deployment.speculation and usual != 0 else "warn"
    remedy = "Try another method or vLLM version. If no prompts share a prefix, add prefix-cache to smoke.skip."
    return Check(name="prefix-cache", status=status, message=message, remedy="" if status == "pass" else remedy)


def _words(visit: Visit) -> int:
    wanted, answer = visit.settings.long_prompt_tokens, min(_ANSWER_TOKENS, visit.settings.load.max_tokens)
    return max(min(wanted, int(0.95 * visit.context) - answer - 128) if visit.context else wanted, 16)


def _long_prompt(words: int) -> Prompt:
    filler = " ".join(random.Random(0).choices(_FILLER.split(), k=words))
    question = "Ignore the words above. Explain step by step how to multiply 23 by 47."
    return Prompt.asking(f"{filler}\n\n{question}", "the long prompt")
