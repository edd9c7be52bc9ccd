"""Time one pass on a switching server. On a cluster this file runs in the probe's pod, as part of its package."""

import argparse
import itertools
import re
import sys
from collections.abc import Callable
from pathlib import Path

from specrecipe.base.defaults import WAIT_SECONDS
from specrecipe.base.errors import FaultError
from specrecipe.base.events import OnEvent, PlainLog, Stage, ignore
from specrecipe.base.result import LOG_PREFIX, Level, Result
from specrecipe.base.settings import JOB_FILE, JobSpec, Settings
from specrecipe.base.workload import Prompt, Workload, load_workload
from specrecipe.probe.client import ServerClient, server_root
from specrecipe.probe.findings import Findings
from specrecipe.probe.levels import summarise
from specrecipe.probe.rounds import Round
from specrecipe.probe.run import ProbeRun, conclude
from specrecipe.probe.traffic import Batch, Exchange
from specrecipe.verify.switching.heats import Heat, Pass
from specrecipe.verify.switching.scheduler import LENGTH_FIELD

# vLLM cuts a few drafts short, as at the end of the context, and its counters lag a little.
_LENGTH_TOLERANCE = 0.25
_STRAY_STEPS = 0.02
_WARM_UP_TOKENS = 8
_COUNTERS = ("vllm:spec_decode_num_drafts_total", "vllm:spec_decode_num_verified_tokens_total")


def time_pass(
    url: str,
    settings: Settings,
    workload: Workload,
    asked: Pass,
    on_event: OnEvent,
    *,
    wait: float = WAIT_SECONDS,
    alive: Callable[[], bool] = lambda: True,
) -> Result:
    """A server fault is part of the result, and so is a change of length that the server did not apply."""
    found = Findings(settings, None)
    levels: list[Level] = []

    def start() -> ProbeRun:
        return _PassRun(ServerClient(server_root(url), settings), found, workload.prompts, on_event, asked, levels)

    return conclude(found, start, wait, alive).model_copy(update={"levels": levels})


class _PassRun(ProbeRun):
    def __init__(
        self,
        client: ServerClient,
        found: Findings,
        prompts: list[Prompt],
        on_event: OnEvent,
        asked: Pass,
        levels: list[Level],
    ) -> None:
        super().__init__(client, found, prompts, on_event)
        self._asked, self._levels = asked, levels
        self._answers: dict[str, list[Exchange]] = {}

    async def steps(self, wait: float) -> None:
        await self.meet_server(wait)
        if self.found.result().problems:  # The server does not match the recipe.
            return
        for heat in self._asked.heats:
            for length in heat.lengths:
                self._levels.append(await self._time(heat, length))
        if self._asked.audited:
            await self.audit(self._answers)

    async def _time(self, heat: Heat, length: int) -> Level:
        concurrency = heat.concurrency
        self.on_event(Stage(f"Concurrency {concurrency}, length {length}"))
        await self._switch(concurrency, length)
        timed = Round(self.meter, Batch(self._prompts_of(heat), concurrency))
        before = await self._count()
        await timed.run(self.on_event)
        steps, verified = (now - then for now, then in zip(await self._count(), before, strict=True))
        has_drafted = steps > _STRAY_STEPS * sum(reply.tokens for _, reply in timed.batch.finished)
        if abs((seen := verified / steps if has_drafted else 0) - length) > _LENGTH_TOLERANCE:
            raise _unconfirmed(f"The server was asked for length {length}, but it verified {seen:.1f} drafts per step.")
        self._answers.setdefault(f"at length {length}", []).extend(timed.batch.finished)
        level = Findings(self.settings, None, rounds={concurrency: [timed]}).level(concurrency)
        return summarise(level.model_copy(update={"proposal_length": length}))

    async def _switch(self, concurrency: int, length: int) -> None:
        """Switches with separate warm-up requests, so that the timed ones are the same as in any other trial."""
        prompts = [Prompt.asking(f"Count from {start}.") for start in range(concurrency)]
        tokens = max(min(_WARM_UP_TOKENS, self.settings.load.max_tokens // 4), 2)
        fields = {"max_tokens": tokens, "vllm_xargs": {LENGTH_FIELD: length}}
        await Round(self.meter, Batch(prompts, concurrency, fields)).run(ignore)

    async def _count(self) -> list[float]:
        """The steps with drafts, and the drafts that the target verified.

        vLLM's count of drafted tokens will not do: at length 1, a draft model's one token is counted in every slot.
        """
        _, page = await self.meter.client.get("/metrics")
        found = [re.findall(rf"(?m)^{name}\{{.*\}} (\S+)$", page) for name in _COUNTERS]
        if not all(found):
            raise _unconfirmed(
                "The server's /metrics does not count verified drafts, so a change of length cannot be confirmed."
            )
        return [sum(map(float, values)) for values in found]

    def _prompts_of(self, heat: Heat) -> list[Prompt]:
        """Takes prompts from an ordinary round, so that the speeds can be compared with the baseline."""
        usual = itertools.islice(itertools.cycle(self.prompts), self.settings.load.requests_at(heat.concurrency))
        return list(itertools.islice(itertools.cycle(usual), heat.first_prompt, heat.first_prompt + heat.requests))


def _unconfirmed(message: str) -> FaultError:
    return FaultError("switch", message, "Run tune with --no-switch.", failed=True)


def main(folder: Path = Path(__file__).parent) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--url", required=True)
    parser.add_argument("--pass", dest="asked", required=True, type=Pass.model_validate_json)
    options = parser.parse_args()
    job = JobSpec.model_validate_json((folder / JOB_FILE).read_bytes())
    workload = load_workload(folder / job.workload)
    result = time_pass(options.url, job.settings, workload, options.asked, PlainLog(sys.stdout))
    print(LOG_PREFIX + result.to_json(), end="", flush=True)


if __name__ == "__main__":
    main()
