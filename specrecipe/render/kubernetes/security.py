"""The three security profiles."""

from specrecipe.plan import Plan
from specrecipe.recipe.source import value_at
from specrecipe.render.kubernetes.metadata import Object, present


def pod_security(plan: Plan, *, uses_gpus: bool) -> Object:
    security = plan.kubernetes.security
    context: Object = {"supplementalGroups": list(security.groups)}
    if security.profile == "restricted":
        context |= {
            "runAsNonRoot": True,
            "runAsUser": security.user,
            "runAsGroup": security.user,
            "fsGroup": security.user,
            # The default walks every file of every checkpoint at each start.
            "fsGroupChangePolicy": "OnRootMismatch",
            "seccompProfile": {"type": "RuntimeDefault"},
        }
    if security.profile == "vendor" and uses_gpus:
        return {"hostIPC": True, "securityContext": present(context | {"seccompProfile": {"type": "Unconfined"}})}
    return {"securityContext": present(context)}


def container_security(plan: Plan, *, uses_gpus: bool) -> Object:
    profile = plan.kubernetes.security.profile
    if profile == "restricted":
        return {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
    if profile == "vendor" and uses_gpus:
        pinned_memory_for_rdma = ["IPC_LOCK"] if plan.hardware.nodes > 1 else []
        return {"capabilities": {"add": ["SYS_PTRACE", *pinned_memory_for_rdma]}}
    return {}


def as_restricted_as(server: Object) -> Object:
    """Copy the restrictions of the server's pod or container, which a patch may have added.

    A namespace that requires them of the server requires them of a probe too.
    """
    context = server.get("securityContext", {})
    dropped = value_at(context, ("capabilities", "drop"))
    kept = {key: context.get(key) for key in ("runAsNonRoot", "runAsUser", "runAsGroup")}
    kept["allowPrivilegeEscalation"] = False if context.get("allowPrivilegeEscalation") is False else None
    kept["capabilities"] = dropped and {"drop": dropped}
    if value_at(context, ("seccompProfile", "type")) != "Unconfined":
        kept["seccompProfile"] = context.get("seccompProfile")
    return present(kept)
