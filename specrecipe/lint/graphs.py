"""Which batches of decoding requests get a graph.

Follows `_set_cudagraph_sizes` in vLLM's config/vllm.py, and `dispatch` in its v1/worker/gpu/cudagraph_utils.py.
A batch is padded to the next size up, so only the largest size of each table matters.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from specrecipe.facts.json_values import integer
from specrecipe.lint.backends import backends_of
from specrecipe.lint.subject import Subject
from specrecipe.plan.context import Budget
from specrecipe.plan.full_graphs import graph_mode
from specrecipe.plan.speculator import ADAPTIVE
from specrecipe.recipe.sections.speculation import ScheduleRow
from specrecipe.recipe.source import Route

CONFIG = "compilation-config"
DEFAULT_TOKENS, GPT_OSS_TOKENS = 512, 1024
SHARED_SIZES, SHARED_MOST = "cudagraph_capture_sizes", "max_cudagraph_capture_size"
MIXED_SIZES, MIXED_MOST = "prefill_cudagraph_capture_token_sizes", "max_prefill_cudagraph_capture_tokens"
DECODE_SIZES, DECODE_MOST = "decode_cudagraph_capture_request_sizes", "max_decode_cudagraph_capture_requests"
DECODE_TOKENS = "max_decode_cudagraph_capture_tokens"
SHARED, SPLIT = (SHARED_SIZES, SHARED_MOST), (MIXED_SIZES, MIXED_MOST, DECODE_SIZES, DECODE_MOST)
_WITHOUT_PIECES = {"PIECEWISE": "NONE", "FULL_AND_PIECEWISE": "FULL_DECODE_ONLY"}


class Tier(NamedTuple):
    """A range of batch sizes in which each request has the same number of tokens: its drafts plus one."""

    first: int
    last: int
    tokens: int


class GraphSettings:
    """The graph settings in --compilation-config. Two of them can also be given as flags."""

    def __init__(self, subject: Subject) -> None:
        self._subject = subject
        self._config = subject.args.mapping(CONFIG)

    def __contains__(self, key: str) -> bool:
        return self._value(key) is not None

    def route(self, key: str) -> Route:
        args = self._subject.args
        if (flag := key.replace("_", "-")) in args:
            return self._subject.flag_route(flag)
        dotted = [argument for argument in args.by_name.get(CONFIG, ()) if key in "".join(argument.path[:1])]
        route = self._subject.flag_route(CONFIG)
        return (*route[:-1], dotted[-1].key) if dotted else route

    def name(self, key: str) -> str:
        flag = key.replace("_", "-")
        return f"--{flag}" if flag in self._subject.args else f"{key} in --{CONFIG}"

    def most(self, key: str) -> int | None:
        flag = key.replace("_", "-")
        return self._subject.args.integer(flag) if flag in self._subject.args else integer(self._value(key))

    def sizes(self, key: str, limit: int) -> list[int] | None:
        """The listed sizes that vLLM keeps: those from 1 to `limit`."""
        value = self._value(key)
        if value is None:
            return None
        sizes = map(integer, value if isinstance(value, list | tuple) else [value])
        return [size for size in sizes if size and 0 < size <= limit]

    def is_empty(self, key: str) -> bool:
        return bool(self._value(key) == [])

    @property
    def can_be_split(self) -> bool:
        return DECODE_MOST in (self._subject.release.flags[CONFIG].keys or ())

    @property
    def switched_off(self) -> tuple[Route, str] | None:
        """The setting that turns all graphs off, if there is one."""
        if self._subject.args.switch("enforce-eager"):
            return self._subject.flag_route("enforce-eager"), "--enforce-eager"
        if self.mode != "NONE":
            return None
        if key := next((key for key in ("cudagraph_mode", "mode") if key in self), None):
            return self.route(key), self.name(key)
        return self._subject.flag_route("optimization-level"), "--optimization-level"

    @property
    def mode(self) -> str:
        level, mode = self._subject.args.text("optimization-level"), graph_mode(self._subject.args)
        compiles = str(self._config.get("mode", 0 if level == "0" else 3)).upper() in ("3", "VLLM_COMPILE")
        has_pieces = compiles or self._subject.variable_on("VLLM_USE_BREAKABLE_CUDAGRAPH")
        return mode if has_pieces else _WITHOUT_PIECES.get(mode, mode)

    def _value(self, key: str) -> Any:
        return self._subject.args.values.get(key.replace("_", "-"), self._config.get(key))


class Graphs:
    def __init__(self, subject: Subject, budget: Budget) -> None:
        self._subject, self._budget = subject, budget
        self.settings = GraphSettings(subject)
        self.tiers = list(self._tiers())
        is_gpt_oss = subject.target and subject.target.model_type == "gpt_oss"
        self.default_tokens = GPT_OSS_TOKENS if is_gpt_oss else DEFAULT_TOKENS
        self._defaults: dict[str, int] = {}
        if is_gpt_oss and not any(key in self.settings for key in (*SHARED, *SPLIT)):
            apart = {MIXED_MOST: GPT_OSS_TOKENS, DECODE_MOST: GPT_OSS_TOKENS // min(one.tokens for one in self.tiers)}
            self._defaults = apart if self.settings.can_be_split else {SHARED_MOST: GPT_OSS_TOKENS}

    @property
    def decode_requests(self) -> int:
        """The largest size in the table of decode graphs."""
        budget, widths = self._budget, {tier.tokens for tier in self.tiers}
        if (written := self._top(DECODE_SIZES, DECODE_MOST, budget.sequences)) is not None:
            return written
        top = self._shared_size(budget.tokens)
        return min(budget.sequences, max(-(-self._shared_size(top - top % each) // each) for each in widths))

    @property
    def most_decode_tokens(self) -> int:
        """The token limit of a decode graph, when the recipe does not size decode graphs by requests."""
        written = self.settings.most(DECODE_TOKENS) or self._budget.tokens
        return min(written, GPT_OSS_TOKENS if self._defaults else self._shared_size(self._budget.tokens))

    @property
    def model_defaults_to_keep(self) -> dict[str, int]:
        """vLLM drops a model's own limit on prefill graphs as soon as any size is set."""
        return {key: value for key, value in self._defaults.items() if key == MIXED_MOST}

    def first_without(self) -> Tier | None:
        """The first range of batch sizes that the scheduler can form and that has no graph."""
        for tier in self.tiers:
            first = max(tier.first, self._largest_batch(tier.tokens) + 1)
            if first <= (last := min(tier.last, self._budget.tokens // tier.tokens)):
                return Tier(first, last, tier.tokens)
        return None

    def may_match_shared_table(self) -> bool:
        """Whether the shared and the separate size settings may give the same sizes, in which case vLLM accepts both.

        Only the smallest few sizes are compared.
        """
        settings, budget = self.settings, self._budget
        if MIXED_SIZES in settings or MIXED_MOST in settings:
            return False
        counts = settings.sizes(DECODE_SIZES, budget.sequences) or range(1, min(settings.most(DECODE_MOST) or 0, 6) + 1)
        sizes = (count * tier.tokens for count in counts for tier in self.tiers if count <= tier.last)
        most = min(budget.tokens, settings.most(DECODE_TOKENS) or budget.tokens)
        return all(self._shared_size(size) == size for size in sizes if size <= most)

    def _tiers(self) -> Iterator[Tier]:
        length, most = self._subject.length, self._budget.sequences
        rows = sorted(self._subject.plan.speculator.schedule) or [ScheduleRow(1, most, length)]
        ends = [*(first - 1 for first, _, _ in rows[1:]), most]
        for (first, _, drafts), last in zip(rows, ends, strict=True):
            if first <= min(last, most) or first == rows[0][0]:
                yield Tier(max(first, 1), min(last, most), min(drafts, length) + 1)

    def _largest_batch(self, tokens_each: int) -> int:
        if self.settings.switched_off:
            return 0
        mixed = self._top(MIXED_SIZES, MIXED_MOST, self._budget.tokens)
        mixed = (self._shared_size(self._budget.tokens) if mixed is None else mixed) // tokens_each
        decode = self._largest_decode(tokens_each)
        backends = backends_of(self._subject)
        support = {backend.full_graphs for _, backend in backends.chosen(backends.target)}
        mode = self.settings.mode
        if "never" in support or ("uniform_single_token_decode" in support and self._subject.length):
            return mixed if "PIECEWISE" in mode else 0
        if mode == "FULL" and "uniform_batch" in support:
            return max(mixed, decode)
        return {"PIECEWISE": mixed, "FULL": mixed, "FULL_DECODE_ONLY": decode}.get(mode, max(mixed, decode))

    def _largest_decode(self, tokens_each: int) -> int:
        budget, requests = self._budget, self.decode_requests
        tokens = min(budget.tokens, self.settings.most(DECODE_TOKENS) or budget.tokens)
        if self._subject.option_on(ADAPTIVE):  # its graphs are sized by tokens, not by requests
            return min(tokens, requests * (self._subject.length + 1)) // tokens_each
        return min(requests, tokens // tokens_each)

    def _top(self, sizes_key: str, most_key: str, limit: int) -> int | None:
        sizes, most = self.settings.sizes(sizes_key, limit), self._defaults.get(most_key, self.settings.most(most_key))
        return max(sizes, default=0) if sizes is not None else None if most is None else min(most, limit)

    def _shared_size(self, limit: int) -> int:
        """The largest size up to `limit` in the table that prefill and decode graphs share by default."""
        budget = self._budget
        if (sizes := self.settings.sizes(SHARED_SIZES, limit)) is not None:
            return max(sizes, default=0)
        written = self._defaults.get(SHARED_MOST, self.settings.most(SHARED_MOST))
        most = min(2 * budget.sequences * (self._subject.length + 1), DEFAULT_TOKENS) if written is None else written
        limit = min(limit, most)
        found = [_on_grid(limit), budget.tokens if budget.tokens <= limit else 0]
        if self._subject.args.text("performance-mode") == "interactivity":
            found.append(min(limit, 32))
        if written is None:  # vLLM adds whole batches to its default table
            last_of = {tier.tokens: tier.last for tier in self.tiers}
            found += [each * (n if each * n <= limit else _on_grid(limit // each)) for each, n in last_of.items()]
        return max(found)


def _on_grid(limit: int) -> int:
    """The largest default graph size up to `limit`: 1, 2, 4, multiples of 8, and from 256 multiples of 16."""
    return limit - limit % (16 if limit >= 256 else 8 if limit >= 8 else 4 if limit >= 4 else 2 if limit >= 2 else 1)


def size_to_hold(requests: int, tokens_each: int) -> int:
    """A default graph size that holds the batch. It is a whole number of requests, as a decode graph must be."""
    tokens = requests * tokens_each
    fine, coarse = (tokens + -tokens % math.lcm(step, tokens_each) for step in (8, 16))
    return fine if fine <= 256 else coarse
