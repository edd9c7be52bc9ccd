"""What the server's pod and the smoke test's have in common: image, variables and mounted claims."""

from specrecipe.plan import Plan
from specrecipe.recipe.sections.kubernetes import SecretKey
from specrecipe.recipe.sections.kubernetes_names import CACHE_VOLUME
from specrecipe.render.kubernetes.metadata import Object, present

Mount = tuple[Object, Object]
"""A pod's volume, and the container's mount of it."""

DEREGISTER_SECONDS = 5  # the time for a stopping pod to be removed from its Service on every node


def literal(text: str) -> str:
    """Kubernetes expands `$(NAME)` and collapses `$$`, in arguments and variables alike."""
    return text.replace("$", "$$")


def variables(values: dict[str, str], secrets: dict[str, SecretKey | None]) -> list[Object]:
    references = {name: {"name": secret.name, "key": secret.key} for name, secret in secrets.items() if secret}
    return [
        *({"name": name, "value": literal(value)} for name, value in values.items() if name not in references),
        *({"name": name, "valueFrom": {"secretKeyRef": source}} for name, source in references.items()),
    ]


def mount(name: str, path: str, source: Object, **options: object) -> Mount:
    return {"name": name, **source}, present({"name": name, "mountPath": path, **options})


def pause_before_stop(seconds: int) -> Object:
    return {"preStop": {"exec": {"command": ["sleep", str(seconds)]}}}


def container_named(spec: Object, name: str) -> Object:
    container: Object = next(each for each in spec["containers"] if each["name"] == name)
    return container


def claim_mounts(plan: Plan) -> list[Mount]:
    """One volume for each claim, since a pod that names a claim twice never starts."""
    volumes, cache = plan.kubernetes.volumes.values(), plan.kubernetes.cache.claim
    claims = list(dict.fromkeys(volume.claim for volume in volumes))
    written = {cache, *(volume.claim for volume in volumes if not volume.read_only)}

    def source(claim: str) -> Object:
        # A read-only mount alone would not keep fsGroup from changing the owner of every file.
        return {"persistentVolumeClaim": {"claimName": claim, **({} if claim in written else {"readOnly": True})}}

    return [
        mount(
            CACHE_VOLUME if volume.claim == cache else f"claim-{claims.index(volume.claim) + 1}",
            volume.path,
            source(volume.claim),
            subPath=volume.sub_path,
            readOnly=volume.read_only,
        )
        for volume in volumes
    ]


def pod_spec(plan: Plan, container: Object, mounts: list[Mount], fields: Object) -> Object:
    """The spec of a pod with this one container."""
    volumes = {volume["name"]: volume for volume, _ in mounts}
    spec = {
        "automountServiceAccountToken": False,
        # A Service named vllm would otherwise put a URL in VLLM_PORT, which vLLM refuses.
        "enableServiceLinks": False,
        "imagePullSecrets": [{"name": name} for name in plan.kubernetes.secrets.image_pull],
        **fields,
        "containers": [present(container | {"volumeMounts": [each for _, each in mounts]})],
        "volumes": list(volumes.values()),
    }
    return present(spec)
