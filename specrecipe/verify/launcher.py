"""What `smoke` and `tune` need from a place that can run a server."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from types import TracebackType
from typing import Protocol, Self, runtime_checkable

from specrecipe.base.events import OnEvent
from specrecipe.base.result import Result
from specrecipe.plan import Plan
from specrecipe.verify.switching.heats import Pass

TimePass = Callable[[Pass], Result]


class Launcher(Protocol):
    def __enter__(self) -> Self: ...

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
        /,
    ) -> None: ...

    def measure(self, plan: Plan, baseline: Result | None, on_event: OnEvent) -> Result:
        """Start the plan's server, probe it and stop it.

        A server that dies, at launch or later, gives a result with `fault` and `log_tail` set.
        A `SpecrecipeError` means that no plan could run here. Ctrl-C raises `KeyboardInterrupt`,
        as `Interrupted` where there is a partial result.
        """
        ...


@runtime_checkable
class SwitchingLauncher(Protocol):
    def switching(self, plan: Plan, on_event: OnEvent) -> AbstractContextManager[TimePass]:
        """Keep the server of a `switching_plan` running, for as many passes as the caller asks for.

        Faults and errors are as in `Launcher.measure`. After a result with a fault, ask for no further pass.
        """
        ...
