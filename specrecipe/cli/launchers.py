"""The choice of where servers are launched, for `smoke` and `tune`."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING

from specrecipe.base.errors import UsageError

if TYPE_CHECKING:
    from specrecipe.verify.launcher import Launcher


class Launch(StrEnum):
    local = "local"
    kubernetes = "kubernetes"


def open_launcher(
    launch: Launch,
    kubeconfig: Path | None = None,
    context: str | None = None,
    namespace: str | None = None,
    wait: float | None = None,
) -> "Launcher":
    """Use it in a `with` statement."""
    if launch is Launch.kubernetes:
        if wait is not None:
            raise UsageError("--wait does not apply to --launch kubernetes.", "Set kubernetes.startup_timeout.")
        from specrecipe.verify.kubernetes import KubernetesLauncher

        return KubernetesLauncher(kubeconfig=kubeconfig, context=context, namespace=namespace)
    refuse_cluster_options(kubeconfig, context, namespace)
    from specrecipe.verify.local import LocalLauncher

    return LocalLauncher(wait)


def refuse_cluster_options(kubeconfig: Path | None, context: str | None, namespace: str | None) -> None:
    if kubeconfig or context or namespace:
        raise UsageError("--kubeconfig, --context and --namespace need --launch kubernetes.")
