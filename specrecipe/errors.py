"""Failures that the user can act on. Each carries its remedy and the command line's exit code."""


class SpecrecipeError(Exception):
    """The recipe or the server failed a check."""

    exit_code = 1

    def __init__(self, message: str, remedy: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.remedy = remedy


class UsageError(SpecrecipeError):
    """The command was called wrongly."""

    exit_code = 2


class NoVerdictError(SpecrecipeError):
    """Something was out of reach, so nothing can be said either way."""

    exit_code = 3
