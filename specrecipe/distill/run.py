"""One distillation, from prompts to a folder that vLLM loads."""

import math
from collections.abc import Sequence
from pathlib import Path

import torch
import transformers

from specrecipe.base.errors import NoVerdictError
from specrecipe.base.events import Note, OnEvent, Progress
from specrecipe.distill.acceptance import Tally
from specrecipe.distill.advice import cautions
from specrecipe.distill.evaluation import evaluate
from specrecipe.distill.job import Job
from specrecipe.distill.lookup import lookup_tally
from specrecipe.distill.objectives import OBJECTIVES, Lesson
from specrecipe.distill.outcome import FILE_NAME, Outcome, Scores, scores_of
from specrecipe.distill.pair import Pair
from specrecipe.distill.ranks import Ranks, joining
from specrecipe.distill.response import Response
from specrecipe.distill.rounding import round_keeping_updates
from specrecipe.distill.sources import digest
from specrecipe.distill.split import Split, split_responses
from specrecipe.distill.teacher import Teacher, is_recurrent
from specrecipe.distill.trainer import Trainer, Training
from specrecipe.distill.training_loop import train
from specrecipe.distill.workspace import claim, staged_output, write_held_out


def distill(job: Job, on_event: OnEvent) -> Outcome:
    """Under torchrun every rank calls this, and the first writes the output."""
    transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    pair = Pair(job, on_event)
    try:
        with joining(pair.device) as ranks, claim(job, ranks):
            for caution in cautions(job.plan, ranks.count):
                on_event(Note(caution))
            return _distill(job, pair, ranks, on_event)
    except torch.OutOfMemoryError as error:
        raise NoVerdictError(
            f"{pair.device} ran out of memory.",
            "The target and the drafter's training state must fit on one device. Stop what else uses it, "
            "choose another with --device, lower distill.anchors or distill.max_tokens, or leave out long prompts.",
        ) from error


def _distill(job: Job, pair: Pair, ranks: Ranks, on_event: OnEvent) -> Outcome:
    settings, split = job.settings, split_responses(job, pair, ranks, on_event)
    checkpoint = _checkpoint(job, pair, split, on_event)
    drafter = pair.drafter(split.training)
    teacher = Teacher(pair.target, drafter.taps, drafter.vocabulary)
    lesson = Lesson(teacher, drafter, settings.anchors, job.proposal_length)
    training = Training(OBJECTIVES[settings.objective], settings.learning_rate, settings.batch_size, settings.seed)
    steps = math.ceil(settings.epochs * len(split.training) / settings.batch_size)

    judged = split.held_out + split.general
    before = _measure(lesson, judged, ranks, "Held-out responses, before", on_event)
    effort = train(Trainer(lesson, split.training, training, ranks), steps, checkpoint, on_event)
    round_keeping_updates(drafter.weights, pair.dtype, settings.seed)
    after = _measure(lesson, judged, ranks, "Held-out responses, after", on_event)

    def scores(responses: list[Response]) -> Scores:
        lookup = [lookup_tally(response, job.proposal_length) for response in responses]
        return scores_of([before[each] for each in responses], [after[each] for each in responses], lookup)

    outcome = Outcome(
        target=pair.target_source.name,
        drafter=pair.drafter_name,
        method=job.method.name,
        proposal_length=job.proposal_length,
        settings=job.training_settings,
        device=str(pair.device),
        ranks=ranks.count,
        training_responses=len(split.training),
        steps=steps,
        supervised_tokens=effort.supervised_tokens,
        training_seconds=effort.seconds,
        vocabulary_coverage=drafter.vocabulary.coverage(split.held_out),
        lookup_is_safe=not is_recurrent(pair.target.config),
        general=scores(split.general) if split.general else None,
        **dict(scores(split.held_out)),
    )
    if ranks.leads:
        write_held_out(job, job.prompts[: job.held_out_count])
        with staged_output(job) as folder:
            drafter.save(folder, pair.dtype)
            (folder / FILE_NAME).write_text(outcome.model_dump_json(indent=2) + "\n")
        checkpoint.unlink()
    return outcome


def _checkpoint(job: Job, pair: Pair, split: Split, on_event: OnEvent) -> Path:
    """The file is named after everything that decides the weights, so that only the same run resumes it."""
    models = [pair.target_source.identity, pair.drafter_source and pair.drafter_source.identity, str(pair.dtype)]
    responses = [each.tokens for each in split.held_out + split.training]
    checkpoint = job.run_folder / f"{digest([job.training_settings, job.proposal_length, models, responses])}.pt"
    for other in sorted(set(job.run_folder.glob("*.pt")) - {checkpoint}):
        on_event(Note(f"{other} has other settings, models or prompts. It is not resumed, and can be deleted."))
    return checkpoint


def _measure(
    lesson: Lesson, responses: Sequence[Response], ranks: Ranks, what: str, on_event: OnEvent
) -> dict[Response, Tally]:
    tallies, own = [], ranks.share(responses)
    on_event(Progress(0, len(own), what))
    for response in own:
        tallies.append(evaluate(lesson, response))
        on_event(Progress(len(tallies), len(own), what))
    return dict(zip(responses, ranks.joined(tallies), strict=True))
