"""What the target answered to one prompt, as token ids."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Response:
    """A templated prompt and the target's answer to it."""

    prompt: tuple[int, ...]
    answer: tuple[int, ...]

    @property
    def tokens(self) -> tuple[int, ...]:
        return self.prompt + self.answer

    @property
    def anchors(self) -> range:
        """The positions that a proposal can follow.

        The target writes an answer's first token unaided, and nothing follows its last.
        """
        return range(len(self.prompt), len(self.prompt) + len(self.answer) - 1)
