"""What a switching server is asked to measure."""

from specrecipe.base.record import Record


class Heat(Record):
    """Several lengths that are timed one after another, on the same prompts and at the same load."""

    concurrency: int
    lengths: tuple[int, ...]
    requests: int
    """For each length."""
    first_prompt: int = 0


class Pass(Record):
    """The heats that are run before the next ones are chosen. Its result has a level for each length of each heat."""

    heats: list[Heat]
    audited: bool = False
