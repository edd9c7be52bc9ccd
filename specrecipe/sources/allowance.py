from specrecipe.base.errors import SpecrecipeError
from specrecipe.base.sizes import MAX_EXPANDED_BYTES

BY_ITSELF = "Give the vLLM command, or its workload, by itself."


class OverLimitError(SpecrecipeError):
    def __init__(self, message: str) -> None:
        super().__init__(message, BY_ITSELF)


class Allowance:
    """How much text one file may expand to, however its variables, scripts and ConfigMaps refer to each other."""

    def __init__(self) -> None:
        self._left = MAX_EXPANDED_BYTES

    def spend(self, characters: int) -> None:
        self._left -= characters
        if self._left < 0:
            raise OverLimitError(f"The variables and scripts expand past the limit of {MAX_EXPANDED_BYTES >> 20} MiB.")
