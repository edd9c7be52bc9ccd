"""Running a trainer to its last step, through interruptions."""

import contextlib
import math
import os
import pickle
import signal
import threading
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

import torch

from specrecipe.base.errors import SpecrecipeError
from specrecipe.base.events import Note, OnEvent, Progress
from specrecipe.distill.trainer import Trainer

SECONDS_BETWEEN_CHECKPOINTS = 300


@dataclass
class Effort:
    supervised_tokens: int = 0
    seconds: float = 0.0


def train(trainer: Trainer, steps: int, checkpoint: Path, on_event: OnEvent) -> Effort:
    """Resumes from `checkpoint` if it exists, and leaves there the last step that it completed."""
    effort = Effort()
    if checkpoint.exists():
        effort = _restore(trainer, checkpoint)
        on_event(Note(f"Resuming from {checkpoint}."))
    ranks = trainer.ranks
    saved_at = time.monotonic()
    with _stop_requests() as stop:
        # This also waits until every rank handles SIGTERM, so that a stop from here on is saved.
        if len(set(ranks.gather(trainer.steps_done))) > 1:
            remedy = "Put --out on a volume that all nodes share."
            raise SpecrecipeError(f"Only some ranks can read {checkpoint}.", remedy)
        on_event(Progress(trainer.steps_done, steps, "Steps"))
        while trainer.steps_done < steps:
            loss = _step(trainer, steps, effort)
            on_event(Progress(trainer.steps_done, steps, "Steps", f"loss {loss:.3f}"))
            due = time.monotonic() - saved_at >= SECONDS_BETWEEN_CHECKPOINTS
            stopping = any(ranks.gather(stop.is_set()))
            if ranks.leads and (due or stopping or trainer.steps_done == steps):
                _save(trainer, effort, checkpoint)
                saved_at = time.monotonic()
            if stopping:
                on_event(Note(f"Saved step {trainer.steps_done} of {steps}. Run the same command to resume."))
                ranks.gather(None)  # torchrun signals every rank again as soon as one has exited
                raise KeyboardInterrupt
    if stop.is_set():
        raise KeyboardInterrupt
    return effort


def _step(trainer: Trainer, steps: int, effort: Effort) -> float:
    started = time.monotonic()
    step = trainer.step(progress=(trainer.steps_done + 0.5) / steps)
    if not math.isfinite(step.loss):
        raise SpecrecipeError(f"Training diverged at step {trainer.steps_done}.", "Lower distill.learning_rate.")
    effort.supervised_tokens += step.supervised_tokens
    effort.seconds += time.monotonic() - started
    return step.loss


def _save(trainer: Trainer, effort: Effort, checkpoint: Path) -> None:
    unfinished = checkpoint.with_suffix(".partial")
    try:
        with unfinished.open("wb") as file:
            torch.save({"trainer": trainer.state(), "effort": asdict(effort)}, file)
            file.flush()
            os.fsync(file.fileno())
        unfinished.replace(checkpoint)
    except (OSError, RuntimeError) as error:
        raise SpecrecipeError(
            f"Cannot write the checkpoint {checkpoint}: {error}",
            "Free some space: it takes 12 bytes for each of the drafter's parameters, and twice that while replaced.",
        ) from error
    finally:
        unfinished.unlink(missing_ok=True)


def _restore(trainer: Trainer, checkpoint: Path) -> Effort:
    try:
        saved = torch.load(checkpoint, map_location="cpu", weights_only=True, mmap=True)
        trainer.restore(saved["trainer"])
        return Effort(**saved["effort"])
    except (OSError, RuntimeError, EOFError, LookupError, ValueError, pickle.UnpicklingError) as error:
        raise SpecrecipeError(
            f"The checkpoint {checkpoint} is damaged.", "Delete it to train from the start; the responses are kept."
        ) from error


@contextlib.contextmanager
def _stop_requests() -> Iterator[threading.Event]:
    """The first Ctrl-C or SIGTERM waits for the step to end, so that it can be saved. A second does not."""
    stop = threading.Event()

    def request(*_: object) -> None:
        if stop.is_set():
            raise KeyboardInterrupt
        stop.set()

    signals = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    with contextlib.ExitStack() as handlers:
        for number in signals:
            handlers.callback(signal.signal, number, signal.signal(number, request))
        yield stop
