"""Getting the target's response to every prompt: from the cache, a server, or the model itself."""

import itertools
import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import torch

from specrecipe.base.errors import SpecrecipeError
from specrecipe.base.events import Note, OnEvent, Progress
from specrecipe.base.workload import Prompt
from specrecipe.distill.chat import TEMPLATE_FIELDS, Chat
from specrecipe.distill.generation import SAMPLING_DEFAULTS, generate
from specrecipe.distill.job import Job
from specrecipe.distill.pair import Pair
from specrecipe.distill.response import Response
from specrecipe.distill.response_cache import ResponseCache
from specrecipe.distill.served_responses import Keep, ask_server
from specrecipe.distill.sources import digest, first_line

BATCH = 32
_FOLLOWED_LOCALLY = {*SAMPLING_DEFAULTS, *TEMPLATE_FIELDS, "chat_template_kwargs", "ignore_eos", "max_tokens", "seed"}
_FLAGS_THAT_SHAPE_ANSWERS = (
    "chat-template",
    "default-chat-template-kwargs",
    "generation-config",
    "override-generation-config",
    "tokenizer",
)


def collect_responses(
    job: Job, pair: Pair, prompts: Sequence[Prompt], on_event: OnEvent, what: str = "Responses"
) -> list[Response]:
    """Return one response for each prompt, in the same order."""
    if not prompts:
        return []
    writer = _Server(job, job.url) if job.url else _ThisProcess(job, pair, prompts, on_event)
    flags = {name: value for name, value in job.plan.args.values.items() if name.startswith(_FLAGS_THAT_SHAPE_ANSWERS)}
    keys = [
        digest([pair.target_source.identity, flags, writer.reads(prompt), job.request_for(prompt)])
        for prompt in prompts
    ]
    cache = ResponseCache(job.work / "responses.jsonl", keys)
    missing = {key: prompt for key, prompt in zip(keys, prompts, strict=True) if key not in cache}
    total = len(set(keys))
    done = itertools.count(total - len(missing))
    on_event(Progress(next(done), total, what))

    def keep(key: str, response: Response) -> None:
        if max(response.tokens) >= pair.vocabulary:
            raise SpecrecipeError(
                f"The response to {missing[key].where} has token {max(response.tokens)}, which the target lacks.",
                "Check that --url and vllm.args.tokenizer belong to this recipe's target.",
            )
        cache.add(key, response)
        on_event(Progress(next(done), total, what))

    if missing:
        writer.write(missing, keep)
    return [cache[key] for key in keys]


class _Server:
    def __init__(self, job: Job, url: str) -> None:
        self._job, self._url = job, url

    def reads(self, prompt: Prompt) -> object:
        return prompt.messages

    def write(self, prompts: Mapping[str, Prompt], keep: Keep) -> None:
        ask_server(self._job, self._url, prompts, keep)


class _ThisProcess:
    def __init__(self, job: Job, pair: Pair, prompts: Sequence[Prompt], on_event: OnEvent) -> None:
        self._job, self._pair, self._on_event = job, pair, on_event
        chat = Chat(job.plan, pair.target_source)
        self._tokens = {prompt.id: chat.encode(prompt, job.request_for(prompt)) for prompt in prompts}

    def reads(self, prompt: Prompt) -> tuple[int, ...]:
        return self._tokens[prompt.id]

    def write(self, prompts: Mapping[str, Prompt], keep: Keep) -> None:
        for prompt in prompts.values():
            self._check_length(prompt)
        fields = {name for prompt in prompts.values() for name in self._job.request_for(prompt)}
        if ignored := sorted(fields - _FOLLOWED_LOCALLY):
            self._on_event(Note(f"Only a server (--url) follows these request fields: {', '.join(ignored)}."))
        for keys in self._batches(prompts):
            torch.manual_seed(int(digest(keys), 16))
            for key, response in zip(keys, self._answer([prompts[key] for key in keys]), strict=True):
                keep(key, response)

    def _answer(self, batch: list[Prompt]) -> list[Response]:
        target, request = self._pair.target, self._job.request_for(batch[0])
        try:
            return generate(target, [self.reads(prompt) for prompt in batch], request["max_tokens"], request)
        except (ValueError, TypeError) as error:
            raise SpecrecipeError(
                f"Cannot sample a response to {batch[0].where}: {first_line(error)}",
                f"Check {', '.join(SAMPLING_DEFAULTS)} in that row and in smoke.request.",
            ) from error

    def _check_length(self, prompt: Prompt) -> None:
        length = len(self.reads(prompt)) + self._job.request_for(prompt)["max_tokens"]
        if self._pair.context and length > self._pair.context:
            raise SpecrecipeError(
                f"{prompt.where} and its response may take {length} tokens, and the context has {self._pair.context}.",
                "Shorten or remove that prompt, or lower distill.max_tokens.",
            )

    def _batches(self, prompts: Mapping[str, Prompt]) -> Iterator[list[str]]:
        """Group prompts that have similar lengths and the same sampling settings."""
        alike = defaultdict(list)
        for key in sorted(prompts, key=lambda key: len(self.reads(prompts[key]))):
            request = self._job.request_for(prompts[key])
            alike[json.dumps([request.get(name) for name in (*SAMPLING_DEFAULTS, "ignore_eos", "max_tokens")])].append(
                key
            )
        for keys in alike.values():
            yield from (keys[start : start + BATCH] for start in range(0, len(keys), BATCH))
