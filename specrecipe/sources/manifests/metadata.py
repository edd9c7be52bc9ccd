"""An object's labels and annotations, without the bookkeeping of the cluster and of the tool that applied it."""

from specrecipe.recipe.sections.kubernetes_names import MANAGED_BY_LABEL, OWN_PREFIX
from specrecipe.recipe.source import MappingNode
from specrecipe.sources.commands import listed
from specrecipe.sources.manifests.nodes import drop_empty, mapping
from specrecipe.sources.manifests.secrets import leave_out_secrets
from specrecipe.sources.manifests.tidy import tidied

LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_OF_THE_CLUSTER = (
    *(LAST_APPLIED, "kubectl.kubernetes.io/restartedAt", "deployment.kubernetes.io/", OWN_PREFIX),
    *("pod-template-hash", "controller-revision-hash", "apps.kubernetes.io/", "statefulset.kubernetes.io/"),
    *("leaderworkerset.sigs.k8s.io/", "cni.projectcalico.org/pod", "k8s.v1.cni.cncf.io/network-status"),
)
_OF_OTHER_TOOLS = (
    *(MANAGED_BY_LABEL, "helm.sh/", "meta.helm.sh/", "checksum/", "kapp.k14s.io/", "objectset.rio.cattle.io/"),
    *("argocd.argoproj.io/", "kustomize.toolkit.fluxcd.io/", "helm.toolkit.fluxcd.io/"),
)


def is_set_by_the_cluster(key: str) -> bool:
    return key.startswith(_OF_THE_CLUSTER)


def stated_metadata(one: MappingNode, owner: str, notes: list[str]) -> MappingNode:
    metadata, of_tools = tidied(mapping(one, "metadata"), "ObjectMeta", notes, ("metadata",)), []
    for key in metadata.keys() - {"labels", "annotations"}:
        del metadata[key]
    for entries in metadata.values():
        for key, value in list(entries.items()):
            if is_set_by_the_cluster(key) or (key, value) == (MANAGED_BY_LABEL, "specrecipe"):
                del entries[key]
            elif key.startswith(_OF_OTHER_TOOLS) or '"apiVersion"' in value:  # a copy of the object, secrets and all
                del entries[key]
                of_tools.append(key)
    if of_tools:
        notes.append(f"Left out the labels and annotations that another tool manages on {owner}: {listed(of_tools)}.")
    drop_empty(metadata, "labels", "annotations")
    leave_out_secrets(metadata, notes, (owner,))
    return metadata
