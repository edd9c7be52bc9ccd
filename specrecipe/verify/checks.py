"""Describes every check and fault that a smoke test or a gate can report. The manual's reference is made from this."""

from typing import NamedTuple, get_args

from specrecipe.base import defaults
from specrecipe.base.gate_settings import GATE_CHECKS
from specrecipe.base.limits import LIMITS, SPEEDUP
from specrecipe.probe import drafting, output, speculating
from specrecipe.probe.client import RETRY_PAUSES
from specrecipe.probe.evidence import GREEDY_TIERS
from specrecipe.probe.levels import LOOKUP_REMEDY
from specrecipe.probe.long_prompts import SHORT_PROMPTS
from specrecipe.probe.replies import BAD_REQUEST, READ_THE_LOG


class CheckDescription(NamedTuple):
    """The two texts are Markdown."""

    fails_when: str
    what_to_do: str
    can_be_skipped: bool  # with smoke.skip
    in_gate: bool  # it can keep a gated pod from taking traffic


_REDEPLOY = "Deploy this recipe, or test the server with the recipe that it came from."
_FOR_LOOKUP = f"With `ngram` or `suffix`: {LOOKUP_REMEDY}"


def _limit(key: str, figure: str) -> tuple[str, str]:
    limit = LIMITS[key]
    side = "below the floor" if limit.is_floor else "above the ceiling"
    gate = ", and a gate only warns" if key in GATE_CHECKS else ""
    fails_when = (
        f"The whole 95% interval of {figure} is {side} in `smoke.expect`. If the limit is still inside the interval "
        f"after `smoke.max_rounds` rounds, there is no verdict{gate}."
    )
    return fails_when, f"{limit.remedy} {_FOR_LOOKUP}" if limit.measures == "acceptance" else limit.remedy


# Each of these tables gives, by name, when it fails and what to do.
_BEFORE_THE_FIRST_REQUEST = {
    "gate": (
        "The smoke Job finds a new pod that failed its gate.",
        "Read `kubectl logs POD -c gate`. Apply a corrected recipe, or open the gate by hand.",
    ),
    "replicas": (
        "There is no verdict if the smoke Job finds too few ready replicas before its wait ends. It only warns if the "
        "server's counters miss some requests, as when several replicas share the address.",
        "Run `kubectl describe pods` to see why replicas are not ready. For the warning, test a single replica.",
    ),
    "launch": (
        "A server started with `--launch` exits before it is ready. On Kubernetes, it also fails if the server is not "
        "ready within `kubernetes.startup_timeout`, or if its pod dies during the test.",
        "Fix the error at the end of the server's log, which the result includes.",
    ),
    "baseline": (
        "It only warns: the release that saved the baseline read the workload file differently, so the baseline is "
        "ignored.",
        "Measure the baseline again, with `--save-baseline`.",
    ),
    "unreachable": (
        "There is no verdict if the server is not ready within `--wait`, if TLS fails, or if `/v1/models` does not "
        "answer.",
        "Check the address and the server's log, or raise `--wait`. For a private CA, set `SSL_CERT_FILE`. For a "
        "server without TLS, use `http://`.",
    ),
    "model": ("The server has another model than the recipe, or does not serve it under the recipe's name.", _REDEPLOY),
    "version": (
        "The server runs another vLLM version than the recipe. A local suffix such as `+rocm721` is ignored.",
        _REDEPLOY,
    ),
    "context": (
        "The server's context length differs from `target.max_model_len`. Without that key, it fails if speculation "
        "is on and the context is shorter than in the baseline.",
        "If the drafter shortened the context, use another drafter or lower `target.max_model_len`. Otherwise, deploy "
        "this recipe.",
    ),
    "proposal-length": ("The server has another proposal length than the recipe.", _REDEPLOY),
}

_FROM_THE_TIMED_REQUESTS = {
    "workload": (
        "There is no verdict if the method is `suffix`, which remembers answers, and the workload has too few prompts "
        "to avoid repeats. A gate that cannot use the recipe's prompts only warns, sends built-in ones and checks no "
        "acceptance floor.",
        "Give `smoke.workload` a prompt for each request of each level. For a gate, fix what the warning names.",
    ),
    "switch": (
        "During `specrecipe tune`, a running server did not change to the requested proposal length, or its "
        "`/metrics` cannot confirm the change.",
        "Run `specrecipe tune` with `--no-switch`.",
    ),
    "retries": (
        "It only warns: some requests were answered with 429, 502, 503 or 504 and were retried. The wait counts "
        "against the measured speed.",
        "Check the proxy or gateway in front of vLLM.",
    ),
    "speculation": (
        f"At some level, nothing is drafted, nothing is accepted, or over {speculating.MOST_UNDRAFTED:.0%} of the "
        "decoding steps have no draft; without an acceptance floor, it also fails if clearly under "
        f"{speculating.LEAST_RATE:.0%} of drafted tokens, or {speculating.LEAST_PER_STEP:g} tokens per step, are "
        "accepted. With `ngram` or `suffix` it fails only if speculation is off, and warns if nothing is accepted. "
        "With `method: none`, it fails if anything is drafted.",
        "Read vLLM's start-up log. Check that `--speculative-config` reached vLLM and, if the method has a drafter, "
        "that its weights loaded and belong to this target.",
    ),
    **{
        key: _limit(key, figure)
        for key, figure in {
            "min_accepted_length": "the accepted length (1 + accepted tokens per draft step)",
            "min_acceptance_rate": "the acceptance rate (accepted tokens / drafted tokens)",
            "min_tokens_per_second": "the server's output tokens per second",
            "min_speedup": "the speedup (tokens per second, divided by those of the baseline)",
            "max_time_to_first_token_ms": "the mean time to the first token",
            "max_time_per_token_ms": "the mean time per token after the first",
        }.items()
    },
    "speedup": (
        "It only warns: the recipe has no `min_speedup` for a level, and the whole interval of the speedup is under 1.",
        SPEEDUP.remedy,
    ),
    "batching": (
        f"At a higher concurrency, accepted tokens per step are under {drafting.BATCHING_FLOOR:.0%} of those at the "
        f"lowest, and the whole interval is under {drafting.CERTAIN_DROP:.0%}. If only the first is true, it warns. "
        "It needs drafts at two levels.",
        "Set `speculation.options.attention_backend: TRITON_ATTN`. With `ngram` or `suffix`, try another vLLM version "
        "or another attention backend for the target.",
    ),
    "decay": (
        f"Late in a level, accepted tokens per step are under {drafting.DECAY_FLOOR:.0%} of what they were at first, "
        f"and the whole interval is under {drafting.CERTAIN_DROP:.0%}. Except with `suffix`, the early prompts are "
        "first sent again, in case the late ones were only harder. "
        f"It needs {drafting.FEWEST_REQUESTS_FOR_DECAY} requests at a level.",
        "Restart the server and repeat. If it decays again, try another vLLM version or attention backend.",
    ),
    "positions": (
        "It only warns: the last positions of a proposal are accepted in under "
        f"{drafting.USELESS_POSITION_RATE:.0%} of the steps. "
        f"It needs {drafting.FEWEST_STEPS_FOR_POSITIONS} draft steps.",
        "Lower `speculation.proposal_length` to the length that the warning names.",
    ),
    "schedule": (
        "The server drafts its full length where `speculation.schedule` shortens it, or a request that runs alone is "
        f"more than {drafting.SCHEDULE_TOLERANCE:g} tokens per step off the schedule. Any other difference of that "
        "size only warns. It does not run with `ngram` or `suffix`.",
        "Check the server's schedule, and that the server reaches this batch size.",
    ),
    "text": (
        "At some level, at least two answers are empty, looping or garbled, and their share exceeds that of a healthy "
        f"baseline (or zero, without one) by {output.FLAWED_SHARE:.0%} of the answers or more. An answer does not "
        "count if the audit shows that the target itself writes it. Reasoning and tool calls count as text.",
        output.CORRUPT,
    ),
}

_FROM_FURTHER_REQUESTS = {
    "unchanged-output": (
        "A greedy answer diverges from the baseline at a token that is not a near-tie, meaning that the two "
        f"log-probabilities are more than `smoke.tie_margin` apart (default {defaults.TIE_MARGIN:g}). It also fails if "
        "the log-probabilities of the same tokens differ on average by over "
        f"{output.DRIFT_SHARE_OF_MARGIN:.0%} of that margin. It needs a baseline.",
        f"{output.CORRUPT} If only the log-probabilities differ, check that both servers load the same weights.",
    ),
    "known-answers": (
        f"Of {len(output.KNOWN_ANSWERS)} easy questions, at least {output.KNOWN_ANSWERS_LOST} more are wrong "
        "than in the baseline, or the share of correct answers is under `smoke.expect.min_known_answers`. With that "
        "floor set, it runs even if `smoke.skip` lists it.",
        output.CORRUPT,
    ),
    "audit": (
        "The answers hold more tokens that the target would not have chosen than chance explains. A healthy server may "
        f"have 1 greedy token in {1 / GREEDY_TIERS[0]:,.0f} that is more than `smoke.tie_margin` less likely than the "
        "target's choice. It needs no baseline.",
        output.CORRUPT,
    ),
    "structured-output": (
        "The answer to a request with a JSON schema does not follow the schema, or the server breaks on that request.",
        "Try another method or vLLM version. If no client uses structured output, skip the check.",
    ),
    "tool-call": (
        "A tool call is not parsed into a name and arguments, its arguments are mangled or never end, or the server "
        "breaks on the request. It warns if the model calls the tool only with `tool_choice: required`. It runs only "
        "with `enable-auto-tool-choice`.",
        "Check `tool-call-parser` and the chat template, or try another method or vLLM version. If no client uses "
        "tools, skip the check.",
    ),
    "long-prompt": (
        f"The server breaks on a prompt of `smoke.long_prompt_tokens` (default {defaults.LONG_PROMPT_TOKENS:,}, or "
        "less to fit the context), or a method with a drafter has no draft accepted after it. Skipping it also skips "
        "`prefix-cache` and `long-beside-short`. These three run last, because they can crash a faulty server.",
        "If the server broke, read its log. Otherwise lower `target.max_model_len` to what the drafter handles, or use "
        "another drafter.",
    ),
    "prefix-cache": (
        "A repeated prompt finds nothing in the prefix cache, or under half of what it found in the baseline. It only "
        "warns if the cache also misses without speculation.",
        "Try another method or vLLM version. If no prompts share a prefix, skip the check.",
    ),
    "long-beside-short": (
        f"The server breaks when {SHORT_PROMPTS} short requests run beside the long prompt.",
        READ_THE_LOG,
    ),
}

_REQUEST_FAULTS = {
    "api-key": ("There is no verdict if the server answers 401 or 403.", "Set `VLLM_API_KEY` to the server's key."),
    "address": (
        "There is no verdict if the server answers with a redirect, with 404, or otherwise unlike vLLM.",
        "Give the root URL of a vLLM server. Redirects are not followed.",
    ),
    "rate-limit": (
        f"There is no verdict if the server still answers 429 after {len(RETRY_PAUSES)} retries.",
        "Lower `smoke.concurrency`, or test the server at an address that is not rate-limited.",
    ),
    "unavailable": (
        f"There is no verdict if the server still answers 502, 503 or 504 after {len(RETRY_PAUSES)} retries.",
        READ_THE_LOG,
    ),
    BAD_REQUEST: (
        "The server refuses a request with 400, 413 or 422.",
        "Fix that prompt or `smoke.request`, or raise `target.max_model_len` if the prompt is too long.",
    ),
    "server-error": ("The server answers 500, or another 5xx status that is not retried.", READ_THE_LOG),
    "connection": ("The connection fails or closes during a request.", READ_THE_LOG),
    "stream": (
        "A streamed answer is malformed, carries an error, is aborted or cut short, or runs far past `max_tokens`. "
        "There is no verdict if it ends without `usage`.",
        f"{READ_THE_LOG} If `usage` is missing, test vLLM directly, or through a proxy that forwards `stream_options`.",
    ),
    "hang": (
        f"No request receives a token for `smoke.stall_timeout` seconds (default {defaults.STALL_TIMEOUT}).",
        "Read the server's log. If the server is only slow, raise `smoke.stall_timeout`.",
    ),
    "restart": (
        "The server's counters are reset during the run, which means that it restarted.",
        "Read the log of the server that died, with `kubectl logs --previous`.",
    ),
    "client": (
        "There is no verdict if the smoke test runs out of open files. It needs one for each request in flight.",
        "Raise `ulimit -n`.",
    ),
}

_OTHER_ENDINGS = {
    "crash": ("A server started with `--launch local` exits during the test.", READ_THE_LOG),
    "interrupted": (
        "There is no verdict if Ctrl-C or SIGTERM ends the run. Only the JUnit report lists this as a check.",
        "Run the test again.",
    ),
}

# A gate judges by its list of checks, and also by any fault that ends its test.
_HOLDS_A_POD = {*GATE_CHECKS, "unreachable", *_REQUEST_FAULTS}

CHECKS: dict[str, CheckDescription] = {
    name: CheckDescription(
        *texts, can_be_skipped=name in get_args(defaults.OptionalCheck), in_gate=name in _HOLDS_A_POD
    )
    for table in (
        _BEFORE_THE_FIRST_REQUEST,
        _FROM_THE_TIMED_REQUESTS,
        _FROM_FURTHER_REQUESTS,
        _REQUEST_FAULTS,
        _OTHER_ENDINGS,
    )
    for name, texts in table.items()
}
"""In the order in which they run. The faults that can end a run at any time come last."""
