"""What to measure on a switching server, which is one whose proposal length can be changed while it runs."""

from specrecipe.base.record import Record


class Heat(Record):
    """A heat, as in a race: proposal lengths that are timed in turn, on the same prompts and at the same load."""

    concurrency: int
    lengths: tuple[int, ...]
    requests: int
    """The number of requests for each length."""
    first_prompt: int = 0


class Pass(Record):
    """The heats that are run before the next ones are chosen. Its result has a level for each length of each heat."""

    heats: list[Heat]
    audited: bool = False
