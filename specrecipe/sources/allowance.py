from specrecipe.base.errors import SpecrecipeError
from specrecipe.base.sizes import MAX_EXPANDED_BYTES, MAX_VALUES

BY_ITSELF = "Put only the vLLM command, or the workload that runs it, in the input."


class OverLimitError(SpecrecipeError):
    def __init__(self, message: str, remedy: str = BY_ITSELF) -> None:
        super().__init__(message, remedy)


class TooManyWordsError(OverLimitError):
    def __init__(self) -> None:
        super().__init__(f"The text is over the limit of {MAX_VALUES:,} words.")


class Allowance:
    """How much text one file may expand to, however its variables, scripts and ConfigMaps refer to each other."""

    def __init__(self) -> None:
        self._left = MAX_EXPANDED_BYTES

    def spend(self, characters: int) -> None:
        self._left -= characters
        if self._left < 0:
            raise OverLimitError(f"The variables and scripts expand past the limit of {MAX_EXPANDED_BYTES >> 20} MiB.")
