"""One attempt of the gate: a short smoke test of the server in this pod, judged by the checks that the pod lists."""

import math
import os
import sys
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from ..base.errors import InputError, SpecrecipeError
from ..base.events import OnEvent, PlainLog
from ..base.gate_protocol import PROMPTS_VARIABLE, SETTINGS_VARIABLE, GateVerdict
from ..base.gate_settings import FLOOR_CHECKS, GATE_CHECKS, REAL_BATCH, GateSettings
from ..base.result import Check, Result, verdict_of
from ..base.secrets import safe_to_log
from ..base.summary import full_text
from ..base.workload import Prompt, load_workload, parse_workload
from .audited import unauditable_because
from .client import ServerClient
from .findings import Findings
from .replies import BAD_REQUEST
from .run import ProbeRun, conclude
from .scoring import PENALTY_TOKENS

_TOPICS = (
    *("how rain forms", "a night in a lighthouse", "why bread rises", "a market in winter", "how bees find flowers"),
    *("a long train journey", "what makes a good map", "an old bridge", "how to learn a language", "a storm at sea"),
)
_PLAIN_PROMPTS = [Prompt.asking(f"Write a few paragraphs about {topic}.") for topic in _TOPICS]
_STAND_INS = [Prompt.asking(f"Tell a story that involves {topic}.") for topic in _TOPICS]
_SENT_ALONE, _PLAIN_TOKENS = 2, 40
_MOST_OUTPUT_TOKENS = 2000


class _GateRun(ProbeRun):
    async def steps(self, wait: float) -> None:
        """The plain prompts warm the server up, and can be audited whatever fields the recipe's requests have."""
        await self.meet_server(wait)
        client, (concurrency,) = self.meter.client, self.settings.load.concurrency
        plain = {"plain": True, "room": min(_PLAIN_TOKENS, (self.visit.context or 2**31) // 4)}
        alone = await self.visit.send("Plain requests, one at a time", _PLAIN_PROMPTS[:_SENT_ALONE], 1, plain)
        self.own_replies += [reply for _, reply in alone]
        await self.time_rounds(concurrency)
        self.found.finished.add(concurrency)
        batched = [
            (prompt, reply)
            for prompt, reply in self.found.rounds[concurrency][0].batch.finished
            if not unauditable_because(client.request_for(prompt, {}), reply)
        ]
        self.take_for_audit({"on its own": alone}, plain)
        await self.audit({f"at concurrency {concurrency}": batched})
        if more := self._more_to_audit(min(concurrency, len(batched))):
            answers = await self.visit.send("More plain requests for the audit", more, len(more), plain)
            await self.audit({f"at concurrency {len(more)}": answers}, plain)
        await self.meter.read()

    def _more_to_audit(self, audited_together: int) -> list[Prompt]:
        """More prompts, if the audit is in doubt or saw only a small batch. Each token may cost another to audit."""
        if not self.found.audit:
            return []
        status = self.found.audit.check().status
        if status != "warn" and (status != "pass" or audited_together >= REAL_BATCH):
            return []
        left = _MOST_OUTPUT_TOKENS - self.meter.client.tokens_asked_for - 2 * PENALTY_TOKENS
        return _PLAIN_PROMPTS[_SENT_ALONE:][: max(left // (2 * _PLAIN_TOKENS + 1), 0)]


def judge_pod(url: str, variables: Mapping[str, str], on_event: OnEvent) -> Result:
    """Unusable prompts must not hold the pod back: it may be replacing one that passed."""
    gate = GateSettings.model_validate_json(variables[SETTINGS_VARIABLE])
    if gate.format != 1 or set(gate.checks) - set(GATE_CHECKS):
        raise InputError("The pod's settings are newer than the gate's code.", "Apply the whole rendered folder.")
    try:
        prompts = _own_prompts(gate, variables)
    except InputError as error:
        trouble = error.message
    else:
        found = Findings(gate.for_the_probe(), None)
        result = _judge(url, gate, found, prompts, on_event)
        # Prompts in the pod template cannot have changed since a pod passed, so there a refusal is the server's fault.
        refused = result.fault == BAD_REQUEST and gate.workload and found.rounds and not found.finished
        if not (refused or result.fault == "workload"):
            return result
        trouble = result.checks[0].message
    requests = min(gate.requests, len(_STAND_INS))
    load = {"requests": requests, "concurrency": min(gate.concurrency, requests), "floors": {}}
    gate = gate.model_copy(update=load)
    result = _judge(url, gate, Findings(gate.for_the_probe(), None), _STAND_INS, on_event)
    message = f"{trouble} The gate sent built-in prompts instead, and checked no acceptance floor."
    return result.model_copy(
        update={"checks": [*result.checks, Check(name="workload", status="warn", message=message)]}
    )


def _own_prompts(gate: GateSettings, variables: Mapping[str, str]) -> list[Prompt]:
    if gate.workload:
        return load_workload(Path(gate.workload)).prompts
    if PROMPTS_VARIABLE not in variables:
        raise InputError("The recipe's prompts could not be embedded in the pod template.")
    return parse_workload(variables[PROMPTS_VARIABLE].encode(), "prompts.jsonl").prompts


def _judge(url: str, gate: GateSettings, found: Findings, prompts: list[Prompt], on_event: OnEvent) -> Result:
    def start() -> ProbeRun:
        # The server is in this very pod, and its certificate is for the name that clients use.
        return _GateRun(ServerClient(url, found.settings, verify=False), found, prompts, on_event)

    result = conclude(found, start, math.inf)
    if result.complete and any(check.name in FLOOR_CHECKS and check.status == "undecided" for check in result.checks):
        # A floor replaces the test for useless drafts. This floor is undecided, so that test applies after all.
        bare = replace(found, settings=found.settings.without_limits(FLOOR_CHECKS, "")).result()
        useless = [check for check in bare.problems if check.name == "speculation" and check not in result.checks]
        kept = [check for check in result.checks if not (useless and check.name == "speculation")]
        result = result.model_copy(update={"checks": [*useless, *kept]})
    fault = result.checks[:1] if result.fault else []
    judged = [check for check in result.checks[len(fault) :] if check.name in gate.checks or check.status != "skip"]
    checks = [*fault, *(_as_gated(check, gate) for check in judged)]
    verdict = "interrupted" if result.verdict == "interrupted" else verdict_of(checks)
    return result.model_copy(update={"checks": checks, "verdict": verdict})


def _as_gated(check: Check, gate: GateSettings) -> Check:
    """A floor holds a pod back only if the whole interval is under it. A retry would be no more precise."""
    if check.name in FLOOR_CHECKS and check.status == "undecided":
        return check.model_copy(update={"status": "warn", "remedy": "`specrecipe smoke` measures it more closely."})
    if check.name not in gate.checks and check.status in ("fail", "undecided"):
        return check.model_copy(update={"status": "warn"})
    if check.name == "audit" and check.status == "skip":
        remedy = "Allow the server to return log-probabilities, or add audit to smoke.skip."
        return check.model_copy(update={"status": "undecided", "remedy": remedy})
    return check


def main(url: str, verdict_file: Path) -> None:
    try:
        result = judge_pod(url, os.environ, PlainLog(sys.stdout))
    except SpecrecipeError as error:
        verdict = GateVerdict("undecided", safe_to_log(f"{error.message} {error.remedy}"))
    else:
        print(f"\n{full_text(result)}\n", flush=True)
        cause = " ".join(f"{check.title}: {check.message} {check.remedy}".strip() for check in result.problems)
        verdict = GateVerdict("undecided" if result.verdict == "interrupted" else result.verdict, cause)
    verdict_file.write_text(verdict.to_json(), encoding="utf-8")


if __name__ == "__main__":
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    main(sys.argv[1], Path(sys.argv[2]))
