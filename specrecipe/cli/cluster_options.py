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
        help="The kubeconfig file to use with --launch kubernetes. The default is $KUBECONFIG, ~/.kube/config, "
        "or the service account of the pod that specrecipe runs in.",
        rich_help_panel=_PANEL,
    ),
]
ContextOption = Annotated[
    str | None,
    typer.Option(
        "--context",
        metavar="NAME",
        help="The kubeconfig context to use with --launch kubernetes. The default is the current context.",
        rich_help_panel=_PANEL,
    ),
]
NamespaceOption = Annotated[
    str | None,
    typer.Option(
        "--namespace",
        "-n",
        metavar="NAME",
        help="The namespace for the temporary pods of --launch kubernetes. The default is kubernetes.namespace "
        "in the recipe, or else the namespace of the context.",
        rich_help_panel=_PANEL,
    ),
]
