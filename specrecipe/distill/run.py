"""One distillation, from prompts to a folder that vLLM loads."""

import math
from collections.abc import Sequence
from pathlib import Path

import torch
import transformers

from specrecipe.base.errors import NoVerdictError, SpecrecipeError
from specrecipe.base.events import Note, OnEvent, Progress
from specrecipe.distill.acceptance import Tally, accepted_length, gain
from specrecipe.distill.collection import collect_responses
from specrecipe.distill.drafter import Drafter, StandaloneDrafter
from specrecipe.distill.evaluation import evaluate
from specrecipe.distill.job import FEWEST_HELD_OUT, Job
from specrecipe.distill.models import save_drafter
from specrecipe.distill.objectives import Lesson
from specrecipe.distill.outcome import FILE_NAME, Outcome
from specrecipe.distill.pair import Pair
from specrecipe.distill.response import Response
from specrecipe.distill.rounding import round_keeping_updates
from specrecipe.distill.sources import digest
from specrecipe.distill.trainer import Trainer, Training
from specrecipe.distill.training_loop import train
from specrecipe.distill.workspace import claim, staged_output, write_held_out


def distill(job: Job, on_event: OnEvent) -> Outcome:
    transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    pair = Pair(job, on_event)
    try:
        with claim(job) as folder:
            return _distill(job, pair, folder, on_event)
    except torch.OutOfMemoryError as error:
        raise NoVerdictError(
            f"{pair.device} ran out of memory.",
            "The target and the drafter's training state must fit on one device. Stop what else uses it, "
            "choose another with --device, or lower distill.anchors or distill.max_tokens.",
        ) from error


def _distill(job: Job, pair: Pair, folder: Path, on_event: OnEvent) -> Outcome:
    held_out, training = _split(job, pair, collect_responses(job, pair, on_event), on_event)
    settings = job.settings.model_dump(exclude={"workload"}) | {"max_tokens": job.max_tokens}
    models = [pair.target_source.identity, pair.drafter_source.identity, str(pair.dtype)]
    fingerprint = digest([settings, job.proposal_length, models, [each.tokens for each in held_out + training]])
    checkpoint = folder / f"{fingerprint}.pt"
    for other in sorted(set(folder.glob("*.pt")) - {checkpoint}):
        on_event(Note(f"{other} has other settings, models or prompts. It is not resumed, and can be deleted."))

    drafter = StandaloneDrafter(pair.drafter)
    trainer = _trainer(job, Lesson(pair.target, drafter, job.settings.anchors, job.proposal_length), training)
    steps = math.ceil(job.settings.epochs * len(training) / job.settings.batch_size)
    before = _measure(job, drafter, held_out, "Held-out responses, before", on_event)
    effort = train(trainer, steps, checkpoint, on_event)
    round_keeping_updates(drafter.weights, pair.dtype, job.settings.seed)
    after = _measure(job, drafter, held_out, "Held-out responses, after", on_event)

    outcome = Outcome(
        target=pair.target_source.name,
        drafter=pair.drafter_source.name,
        proposal_length=job.proposal_length,
        settings=settings,
        device=str(pair.device),
        training_responses=len(training),
        held_out_responses=len(held_out),
        steps=steps,
        supervised_tokens=effort.supervised_tokens,
        training_seconds=effort.seconds,
        before=accepted_length(before),
        after=accepted_length(after),
        gain=gain(before, after),
    )
    _write(job, pair, outcome)
    checkpoint.unlink()
    return outcome


def _split(job: Job, pair: Pair, responses: list[Response], on_event: OnEvent) -> tuple[list[Response], list[Response]]:
    longest = pair.drafter_context or math.inf

    def usable(response: Response) -> bool:
        return len(response.anchors) >= job.proposal_length and len(response.tokens) + job.proposal_length <= longest

    held_out = list(filter(usable, responses[: job.held_out_count]))
    training = list(filter(usable, responses[job.held_out_count :]))
    unusable = f"{len(responses) - len(held_out) - len(training)} of {len(responses)} responses"
    why = "are too short for a proposal or too long for the drafter"
    if len(held_out) < FEWEST_HELD_OUT or not training:
        raise SpecrecipeError(
            f"{unusable} {why}, which leaves too few.", "Use more prompts, and ones that draw longer answers."
        )
    if len(held_out) + len(training) < len(responses):
        on_event(Note(f"{unusable} {why}, and are left out."))
    # Rows that differ only in a request field are one prompt to the drafter.
    judged_by = {response.prompt for response in held_out}
    if unseen := [response for response in training if response.prompt not in judged_by]:
        return held_out, unseen
    raise SpecrecipeError("Every training prompt repeats a held-out one.", "Use more varied prompts.")


def _trainer(job: Job, lesson: Lesson, responses: list[Response]) -> Trainer:
    settings = job.settings
    return Trainer(
        lesson, responses, Training(settings.objective, settings.learning_rate, settings.batch_size, settings.seed)
    )


def _measure(job: Job, drafter: Drafter, responses: Sequence[Response], what: str, on_event: OnEvent) -> list[Tally]:
    tallies = []
    on_event(Progress(0, len(responses), what))
    for response in responses:
        tallies.append(evaluate(drafter, response, job.proposal_length))
        on_event(Progress(len(tallies), len(responses), what))
    return tallies


def _write(job: Job, pair: Pair, outcome: Outcome) -> None:
    write_held_out(job, job.prompts[: job.held_out_count])
    with staged_output(job) as folder:
        save_drafter(pair.drafter, pair.drafter_source, pair.dtype, folder)
        (folder / FILE_NAME).write_text(outcome.model_dump_json(indent=2) + "\n")
