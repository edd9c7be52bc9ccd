"""The flags that choose a cluster, spelt as kubectl spells them."""

from pathlib import Path
from typing import Annotated

import typer

_PANEL = "With --launch kubernetes"

KubeconfigOption = Annotated[
    Path | None,
    typer.Option(
        "--kubeconfig",
        metavar="FILE",
        help="The kubeconfig. Default: $KUBECONFIG, ~/.kube/config, or the pod's service account.",
        rich_help_panel=_PANEL,
    ),
]
ContextOption = Annotated[
    str | None,
    typer.Option(
        "--context",
        metavar="NAME",
        help="The kubeconfig's context. Default: the current one.",
        rich_help_panel=_PANEL,
    ),
]
NamespaceOption = Annotated[
    str | None,
    typer.Option(
        "--namespace",
        "-n",
        metavar="NAME",
        help="Where the scratch pods run. Default: kubernetes.namespace, or else the context's.",
        rich_help_panel=_PANEL,
    ),
]
