"""How the probe stops. It cannot use specrecipe's own errors, which stay out of the Job."""


class ProbeError(Exception):
    def __init__(self, message: str, remedy: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.remedy = remedy


class InputError(ProbeError):
    """A workload or a saved result that cannot be used."""


class FaultError(ProbeError):
    """Ends a run. `failed` blames the server or the recipe; without it there is no verdict."""

    def __init__(self, kind: str, message: str, remedy: str, *, failed: bool) -> None:
        super().__init__(message, remedy)
        self.kind = kind
        self.failed = failed
