"""What can be known before anything is created. Every problem is reported at once."""

import base64
from collections.abc import Callable, Collection, Iterator
from http import HTTPStatus

from specrecipe.base.errors import NoVerdictError
from specrecipe.base.events import Note, OnEvent
from specrecipe.plan import Plan
from specrecipe.recipe.source import value_at
from specrecipe.render.kubernetes import leader_worker_set, monitoring, route, scaled_object
from specrecipe.render.kubernetes.advice import local_folders
from specrecipe.render.kubernetes.server_template import without_gate
from specrecipe.verify.kubernetes.cluster import RBAC_REMEDY, Cluster, RefusedError
from specrecipe.verify.kubernetes.nodes import node_problems

Problem = tuple[str, str]
"""What is wrong, and the remedy."""


def preflight(cluster: Cluster, plan: Plan, pinned_nodes: Collection[str], on_event: OnEvent) -> None:
    checks: dict[str, Callable[[], Iterator[Problem]]] = {
        "permissions": lambda: _permissions(cluster, plan),
        "nodes": lambda: node_problems(cluster.nodes(), plan, pinned_nodes),
        "Secrets": lambda: _secrets(cluster, plan),
        "claims": lambda: _claims(cluster, plan, on_event),
        "CRDs": lambda: _custom_resources(cluster, plan),
    }
    problems = list(_folders(plan))
    for subject, check in checks.items():
        try:
            problems += check()
        except RefusedError as error:
            if error.status != HTTPStatus.FORBIDDEN:
                raise
            on_event(Note(f"The {subject} were not checked: these credentials may not read them."))
    if len(problems) == 1:
        raise NoVerdictError(*problems[0])
    if problems:
        listed = "".join(f"\n- {message} {remedy}" for message, remedy in problems)
        raise NoVerdictError(f"{plan.name} cannot run on this cluster yet:{listed}", "Nothing was created.")


def _folders(plan: Plan) -> Iterator[Problem]:
    for folder in local_folders(plan):
        remedy = "Mount it with kubernetes.volumes and name it by its path in the pod, or use --launch local."
        yield f"A pod cannot see the folder {folder}.", remedy


def _permissions(cluster: Cluster, plan: Plan) -> Iterator[Problem]:
    """Checked first, so that nothing is created that could not be removed."""
    groups = {"pods": "", "configmaps": ""}
    if plan.kubernetes.network_policy:
        groups["networkpolicies"] = "networking.k8s.io"
    needed = [(verb, resource, group) for resource, group in groups.items() for verb in ("create", "get", "delete")]
    needed.append(("get", "pods/log", ""))
    if denied := [
        f"{verb} {resource}" for verb, resource, group in needed if not cluster.allows(verb, resource, group)
    ]:
        yield f"These credentials are forbidden to {', '.join(denied)} in namespace {cluster.namespace}.", RBAC_REMEDY


def _secrets(cluster: Cluster, plan: Plan) -> Iterator[Problem]:
    secrets = plan.kubernetes.secrets
    api_key = secrets.api_key and (secrets.api_key.name, secrets.api_key.key)
    wanted: list[tuple[str, str | None]] = [(name, None) for name in secrets.image_pull]
    wanted += [(secret.name, secret.key) for secret in (secrets.hub_token, secrets.api_key) if secret]
    for name, key in wanted:
        found = cluster.read("Secret", name)
        if found is None:
            form = f"generic {name} --from-literal={key}=VALUE" if key else f"docker-registry {name} ..."
            remedy = f"Create it: kubectl -n {cluster.namespace} create secret {form}"
            yield f"There is no Secret {name} in namespace {cluster.namespace}.", remedy
        elif key and key not in (keys := found.get("data", {})):
            remedy = f"In kubernetes.secrets, write {{name: {name}, key: ...}}; it has {', '.join(keys) or 'no keys'}."
            yield f"The Secret {name} has no key {key}.", remedy
        elif (name, key) == api_key and not _fits_a_header(base64.b64decode(found["data"][key])):
            message = f"The API key in Secret {name} is empty, or starts or ends with a space or a newline."
            yield message, "Create the Secret again. --from-file and `echo | base64` keep a final newline."


def _fits_a_header(api_key: bytes) -> bool:
    """vLLM treats an empty key as no key, and no client can send white space around a key."""
    return bool(api_key) and api_key == api_key.strip()


def _claims(cluster: Cluster, plan: Plan, on_event: OnEvent) -> Iterator[Problem]:
    site = plan.kubernetes
    pods = ((site.keda.max if site.keda else site.replicas) + (site.rollout == "surge")) * plan.hardware.nodes
    volumes = without_gate(plan)["spec"].get("volumes", ())
    for name in filter(None, (value_at(volume, ("persistentVolumeClaim", "claimName")) for volume in volumes)):
        found = cluster.read("PersistentVolumeClaim", name)
        if found is None:
            remedy = "Create it, or correct kubernetes.cache, kubernetes.volumes or kubernetes.pod_patch."
            yield f"There is no PersistentVolumeClaim {name} in namespace {cluster.namespace}.", remedy
        elif pods > 1 and not {"ReadWriteMany", "ReadOnlyMany"} & set(found["spec"]["accessModes"]):
            risk = (
                f"Once deployed, up to {pods} pods mount it, and those on other nodes never start. Use ReadWriteMany."
            )
            on_event(Note(f"The claim {name} attaches to one node at a time. {risk}"))


def _custom_resources(cluster: Cluster, plan: Plan) -> Iterator[Problem]:
    """The trial uses none of them, but the real deployment would be refused without them."""
    if plan.hardware.nodes > 1 and not cluster.serves(leader_worker_set.API_VERSION, leader_worker_set.KIND):
        yield "The cluster has no LeaderWorkerSet CRD, which hardware.nodes needs.", "Install kubernetes-sigs/lws."
    kinds = monitoring.KINDS if plan.kubernetes.monitoring else ()
    if missing := [kind for kind in kinds if not cluster.serves(monitoring.API_VERSION, kind)]:
        remedy = "Install the Prometheus Operator, or set kubernetes.monitoring to false."
        yield f"The cluster has no {' or '.join(missing)} CRD.", remedy
    for key, module, project in (("route", route, "the Gateway API"), ("keda", scaled_object, "KEDA")):
        if getattr(plan.kubernetes, key) and not cluster.serves(module.API_VERSION, module.KIND):
            yield f"The cluster has no {module.KIND} CRD.", f"Install {project}."
