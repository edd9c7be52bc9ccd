"""Trials on a cluster, in scratch pods that are removed afterwards."""

from specrecipe.verify.kubernetes.launcher import KubernetesLauncher

__all__ = ["KubernetesLauncher"]
