"""Is the output intact, and is it what the model writes without speculation?"""

import math
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from ..base.result import Answer, Check, Level, Result, Status
from ..base.workload import Prompt
from .replies import Reply

GREEDY = {"temperature": 0, "max_tokens": 128}
WITH_LOGPROBS = {**GREEDY, "logprobs": True, "top_logprobs": 5, "return_tokens_as_token_ids": True}
FARTHEST_RIVAL = 3.0
KNOWN_ANSWERS = {
    "What is 17 + 25?": "42|forty.two",
    "What is 12 times 12?": "144",
    "What is 100 minus 37?": "63|sixty.three",
    "How many minutes are there in three hours?": "180",
    "What is the capital of Japan?": "Tokyo",
    "Which planet is nearest to the Sun?": "Mercury",
    "Which month comes after September?": "October",
    "What is the chemical symbol for gold?": "Au",
}
KNOWN_ANSWERS_LOST = 3  # fewer correct answers than in the baseline, to fail
FLAWED_SHARE = 0.2
DRIFT_SHARE_OF_MARGIN = 0.2
_FEWEST_TOKENS_FOR_DRIFT = 16
CORRUPT = "Do not deploy. Try another method, vLLM version or attention backend (--attention-backend TRITON_ATTN)."


def text_check(levels: list[Level], baseline: Result | None) -> Check:
    """Healthy models loop now and then, so the flawed share must exceed the baseline's by FLAWED_SHARE."""
    baseline = None if baseline is None or baseline.output_corrupt else baseline

    def excess(level: Level) -> float:
        before = baseline.level(level.concurrency) if baseline else None
        return level.flawed_share - (before.flawed_share if before else 0)

    worst = max(levels, key=lambda level: (excess(level), level.flawed_share))
    flaws = Counter(sample.flaw for sample in worst.samples if sample.flaw)
    if not flaws:
        count = sum(level.requests for level in levels)
        message = f"None of {count} answers is empty, looping or garbled, except where the target itself writes that."
        return Check(name="text", status="pass", message=message)
    kinds = ", ".join(f"{count} {flaw}" for flaw, count in flaws.most_common())
    message = f"Of {worst.requests} answers at concurrency {worst.concurrency}: {kinds}."
    if excess(worst) >= FLAWED_SHARE and flaws.total() > 1:
        return Check(name="text", status="fail", message=message, remedy=CORRUPT)
    return Check(name="text", status="warn", message=message, remedy="Read some of the server's answers.")


def knows(question: Prompt, reply: Reply) -> bool:
    pattern = KNOWN_ANSWERS[question.messages[0]["content"]]
    return re.search(rf"\b({pattern})\b", reply.text, re.IGNORECASE) is not None


def known_answers_check(share: float, floor: float | None, baseline: Result | None) -> Check:
    total = len(KNOWN_ANSWERS)
    message = f"{round(share * total)} of {total} easy questions were answered correctly"
    before = baseline.known_answers if baseline else None
    status: Status = "pass"
    remedy = ""
    if floor is not None and share < floor:
        status, message, remedy = "fail", f"{message}, below the floor of {floor:g}", CORRUPT
    elif before is not None:
        message += f", and {round(before * total)} without speculation"
        if before - share >= KNOWN_ANSWERS_LOST / total:
            status, remedy = "fail", CORRUPT
    if status == "pass" and floor is None and share <= 0.5:
        status, remedy = "warn", "Read some answers. Set smoke.expect.min_known_answers to make this a failure."
    return Check(name="known-answers", status=status, message=f"{message}.", remedy=remedy)


def answer_of(prompt: Prompt, reply: Reply, concurrency: int, *, without_penalties: bool = False) -> Answer:
    try:
        tokens = [_token(entry) for entry in reply.logprobs]
        logprobs = [round(float(entry["logprob"]), 3) for entry in reply.logprobs]
        rivals = [_rivals(entry) for entry in reply.logprobs]
    except (KeyError, TypeError, ValueError, AttributeError):
        tokens, logprobs, rivals = [], [], []
    return Answer(
        prompt=prompt.id,
        concurrency=concurrency,
        text=reply.text,
        tokens=tokens,
        logprobs=logprobs,
        rivals=rivals,
        without_penalties=without_penalties,
    )


def _token(entry: dict[str, Any]) -> str:
    return str(entry["token"].removeprefix("token_id:"))


def _rivals(entry: dict[str, Any]) -> dict[str, float]:
    gaps = {
        _token(rival): round(abs(entry["logprob"] - rival["logprob"]), 3) for rival in entry.get("top_logprobs") or ()
    }
    return {t: gap for t, gap in gaps.items() if t != _token(entry) and gap <= FARTHEST_RIVAL}


def broken_baseline_check(baseline: Result) -> Check | None:
    """A comparison with broken output proves nothing, whether the two agree or not."""
    if not baseline.output_corrupt:
        return None
    message = "The baseline's own output failed its checks, so nothing can be compared with it."
    remedy = "Fix the server with speculation off, and save a new baseline."
    return Check(name="unchanged-output", status="undecided", message=message, remedy=remedy)


def unchanged_check(answers: list[Answer], baseline: list[Answer], margin: float) -> Check:
    """Answers may diverge only at a near-tie: two tokens so close in probability that rounding can pick either."""
    before = {(answer.prompt, answer.concurrency): answer for answer in baseline}
    pairs = [(before[key], a) for a in answers if (key := (a.prompt, a.concurrency)) in before]
    shared = [_common_length(old.tokens, new.tokens) for old, new in pairs]
    parted = [(old, new, n) for (old, new), n in zip(pairs, shared, strict=True) if old.tokens != new.tokens]
    corrupt = [(old, new) for old, new, at in parted if margin < _gap(old, new, at)]
    drift = [
        abs(old.logprobs[index] - new.logprobs[index])
        for (old, new), count in zip(pairs, shared, strict=True)
        for index in range(count)
    ]
    mean_drift = sum(drift) / max(len(drift), 1)

    def check(status: Status, message: str, remedy: str = "") -> Check:
        return Check(name="unchanged-output", status=status, message=message, remedy=remedy)

    if not pairs or any(bool(old.tokens) != bool(new.tokens) and old.text and new.text for old, new in pairs):
        message = "The baseline and this run have no log-probabilities in common."
        return check("undecided", message, "Measure both again, or add unchanged-output to smoke.skip.")
    if corrupt:
        message = (
            f"{len(corrupt)} of {len(pairs)} greedy answers differ from the baseline by more than rounding explains: "
            f"{_contrast(*corrupt[0])}."
        )
        return check("fail", message, CORRUPT)
    if len(drift) >= _FEWEST_TOKENS_FOR_DRIFT and mean_drift > DRIFT_SHARE_OF_MARGIN * margin:
        message = f"The same tokens' log-probabilities differ by {mean_drift:.2f} on average."
        return check("fail", message, "Check that both servers load the same weights.")
    if any(old.text != new.text and not old.tokens for old, new in pairs):
        message = "Answers differ, and the server gave no log-probabilities to judge them by."
        return check("undecided", message, "Test vLLM directly, not through a proxy.")
    message = f"{len(pairs) - len(parted)} of {len(pairs)} greedy answers are identical"
    ties = f"; {len(parted)} diverge at a near-tie" if parted else ""
    return check("pass", f"{message}{ties} ({len(drift)} tokens compared).")


def _common_length(old: Sequence[str], new: Sequence[str]) -> int:
    pairs = enumerate(zip(old, new, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(old), len(new)))


def _gap(old: Answer, new: Answer, at: int) -> float:
    """How much either side preferred its own token to the other's, in nats."""
    if at >= min(len(old.tokens), len(new.tokens)):
        return math.inf
    return max(_distance(old.rivals[at], new.tokens[at]), _distance(new.rivals[at], old.tokens[at]))


def _distance(rivals: dict[str, float], token: str) -> float:
    # Where every runner-up is close, the token may lie just past the last one listed.
    full = len(rivals) >= WITH_LOGPROBS["top_logprobs"] - 1
    return rivals.get(token, max(rivals.values()) if full else math.inf)


def _contrast(old: Answer, new: Answer) -> str:
    at = _common_length(old.text, new.text)
    lead = f"after {old.text[max(at - 30, 0) : at]!r}, " if at else ""
    return f"{lead}{new.text[at : at + 30]!r} instead of {old.text[at : at + 30]!r}"
