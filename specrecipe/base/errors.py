"""Failures that the user can act on. Each carries its remedy and the command line's exit code."""

PASSED, FAILED, WRONG_USAGE, NO_VERDICT, INTERRUPTED = 0, 1, 2, 3, 130


class SpecrecipeError(Exception):
    """The recipe or the server failed a check."""

    exit_code = FAILED

    def __init__(self, message: str, remedy: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.remedy = remedy


class UsageError(SpecrecipeError):
    """The command was called wrongly."""

    exit_code = WRONG_USAGE


class NoVerdictError(SpecrecipeError):
    """Something could not be reached, so there is neither a pass nor a failure."""

    exit_code = NO_VERDICT


class InputError(SpecrecipeError):
    """A workload or a saved result that cannot be used."""


class FaultError(SpecrecipeError):
    """Ends a smoke test. `failed` blames the server or the recipe; without it there is no verdict."""

    def __init__(self, kind: str, message: str, remedy: str, *, failed: bool) -> None:
        super().__init__(message, remedy)
        self.kind = kind
        self.failed = failed
        self.exit_code = FAILED if failed else NO_VERDICT
