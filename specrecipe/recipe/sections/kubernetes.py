"""What the manifests need to know about a cluster. Most of it belongs in a site file."""

import re
from pathlib import PurePosixPath
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema, model_validator

from specrecipe.base.secrets import holds_secret
from specrecipe.recipe.values import (
    Count,
    CountOrZero,
    Flag,
    Invalid,
    Positive,
    Rate,
    Section,
    any_case,
    matching,
    one_or_many,
    shown,
)

GPU_RESOURCE = "amd.com/gpu"
CACHE_PATH = "/cache"
SHARED_MEMORY_PATH = "/dev/shm"
HOME_PATH = "/home/vllm"
PROBE_PATH = "/opt/smoke"
REVISION_LABEL = "specrecipe/revision"
OWN_LABELS = ("app.kubernetes.io/name", "app.kubernetes.io/instance", "app.kubernetes.io/component")

_WORD = r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?"
_DOMAIN = rf"(?=[^/]{{1,253}}(/|$)){_WORD}(\.{_WORD})*"
_LABEL_WORD = r"[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?"
_BYTES = {"Mi": 2**20, "Gi": 2**30, "Ti": 2**40, "M": 10**6, "G": 10**9, "T": 10**12}
_LARGEST_ID = 2**31 - 1
_SCALAR = WithJsonSchema({"type": ["string", "number", "boolean"]})
_LOWER_CASE = "Use lower-case letters, digits and hyphens."


def size_in_bytes(size: str) -> int:
    unit = size.lstrip("0123456789.")
    return int(float(size.removesuffix(unit)) * _BYTES[unit])


def _at_most(limit: int) -> AfterValidator:
    def check(number: int) -> int:
        if number > limit:
            raise Invalid(f"cannot be {number}", f"Write at most {limit}.")
        return number

    return AfterValidator(check)


def _not_ours(key: str) -> str:
    if key in OWN_LABELS or key.startswith("specrecipe/"):
        raise Invalid("is a label that the manifests select by", "Use another key, such as app.kubernetes.io/part-of.")
    return key


def _only_a_name(value: object) -> object:
    if isinstance(value, str) and holds_secret(value):
        raise Invalid("looks like the secret itself", "Put the value in a Secret, and write that Secret's name here.")
    return value


def secret_names(written: object) -> list[str]:
    """What `kubernetes.secrets` names in a file that has not been validated yet."""
    if isinstance(written, dict):
        return [name for value in written.values() for name in secret_names(value)]
    return [written] if isinstance(written, str) and re.fullmatch(_DOMAIN, written) else []


def _secret_shorthand(value: object) -> object:
    return {"name": value} if isinstance(value, str) else value


def _free_mount_path(path: str) -> str:
    plain = PurePosixPath(re.sub("/+", "/", path))
    for taken in (CACHE_PATH, SHARED_MEMORY_PATH, HOME_PATH, PROBE_PATH):
        if PurePosixPath(taken).is_relative_to(plain):
            raise Invalid(f"would cover {taken}, which the pods need", "Mount the volume elsewhere, such as /models.")
    return str(plain)


ShortName = Annotated[str, matching(_WORD, "a name of at most 63 characters", _LOWER_CASE)]
ObjectName = Annotated[str, matching(_DOMAIN, "the name of a Kubernetes object", _LOWER_CASE)]
SecretName = Annotated[ObjectName, BeforeValidator(_only_a_name)]
LabelKey = Annotated[
    str, matching(rf"({_DOMAIN}/)?{_LABEL_WORD}", "a label's key", "Write one such as team or example.com/team.")
]
LabelValue = Annotated[
    str,
    matching(f"({_LABEL_WORD})?", "a label's value", "Use at most 63 letters, digits, '-', '_' and '.'."),
    _SCALAR,
]
Size = Annotated[
    str, matching(r"(?![0.]*[MGT])\d{1,9}(\.\d{1,3})?[MGT]i?", "a size with its unit", "Write one such as 64Gi.")
]
Cores = Annotated[
    str,
    matching(r"(?![0.]*m?$)\d{1,6}(\.\d{1,3}|m)?", "a number of cores", "Write one such as 16 or 500m."),
    _SCALAR,
]
MountPath = Annotated[
    str,
    matching(r"(?!.*\.\.)/[\w./-]*", "an absolute path in the pod", "Write one such as /models."),
    AfterValidator(_free_mount_path),
]
SubPath = Annotated[
    str, matching(r"(?!.*\.\.)[\w.][\w./-]*", "a folder inside the volume", "Write it without a leading '/' or '..'.")
]
Registry = Annotated[
    str,
    matching(
        r"[\w.-]+(:\d+)?(/[a-z0-9._-]+)*/?",
        "a registry, with a path if it needs one",
        "Write one such as registry.example.com/docker-hub, without https://.",
    ),
]
ResourceName = Annotated[
    str, matching(rf"{_DOMAIN}/{_LABEL_WORD}", "a resource with its domain", "Write one such as amd.com/spx_nps1.")
]
Link = Annotated[str, matching(r"https?://[^\s{}#]+", "a page's address, without '#'", "Start it with https://.")]


class SecretKey(Section):
    name: SecretName = Field(description="A Secret in the server's namespace.")
    key: Annotated[str, matching(r"[\w.-]{1,253}", "a key of the Secret", "Write one such as token.")] = Field(
        "token", description="The key that holds the value."
    )


SecretReference = Annotated[SecretKey, BeforeValidator(_secret_shorthand, json_schema_input_type=str | SecretKey)]


class Secrets(Section):
    hub_token: SecretReference | None = Field(None, description="The Secret with a Hugging Face token.")
    api_key: SecretReference | None = Field(None, description="The Secret with the key that clients must send.")
    image_pull: Annotated[
        tuple[SecretName, ...], BeforeValidator(one_or_many, json_schema_input_type=str | list[str])
    ] = Field((), description="Secrets with registry credentials.")


class Cache(Section):
    claim: ObjectName | None = Field(
        None, description="A PersistentVolumeClaim that keeps downloads and compiled kernels. Default: none is kept."
    )


class Volume(Section):
    claim: ObjectName = Field(description="A PersistentVolumeClaim in the server's namespace.")
    path: MountPath = Field(description="Where the pod sees it.")
    sub_path: SubPath | None = Field(None, description="Mount only this folder of the volume.")
    read_only: Flag = Field(True, description="False lets the server write to it.")


class Toleration(Section):
    key: LabelKey = Field(description="The taint's key.")
    operator: Annotated[Literal["Equal", "Exists"], any_case("Equal", "Exists")] | None = Field(
        None, description="Default: Equal with a value, Exists without."
    )
    value: LabelValue | None = Field(None, description="The taint's value.")
    effect: (
        Annotated[
            Literal["NoSchedule", "PreferNoSchedule", "NoExecute"],
            any_case("NoSchedule", "PreferNoSchedule", "NoExecute"),
        ]
        | None
    ) = Field(None, description="Default: every effect.")

    @model_validator(mode="after")
    def _exists_takes_no_value(self) -> Self:
        if self.operator == "Exists" and self.value:
            raise Invalid("cannot go with operator Exists", "Remove the value or the operator.", at=("value",))
        return self


class Placement(Section):
    gpu_resource: ResourceName = Field(GPU_RESOURCE, description="What the device plugin calls a GPU.")
    match_device_id: Flag = Field(True, description="False on clusters without AMD's node labeller.")
    node_selector: dict[LabelKey, LabelValue] = Field(default_factory=dict, description="Labels that a node must have.")
    tolerations: tuple[Toleration, ...] = Field((), description="Taints to tolerate, besides the GPU resource's own.")


class Resources(Section):
    cpu: Cores | None = Field(None, description="Cores requested by each server pod. Default: 2, and 1 for each GPU.")
    memory: Size | None = Field(
        None, description="Its memory request and limit. Default: 8Gi, and 8Gi for each GPU, with no limit."
    )
    shared_memory: Size = Field("8Gi", description="The size of /dev/shm. What is used of it counts as memory.")


class Security(Section):
    profile: Annotated[Literal["baseline", "restricted", "vendor"], any_case("baseline", "restricted", "vendor")] = (
        Field("baseline", description="A Pod Security level, or vendor for the privileges in AMD's examples.")
    )
    user: Annotated[Count, _at_most(_LARGEST_ID)] = Field(1000, description="The user and group id under restricted.")
    groups: tuple[Annotated[CountOrZero, _at_most(_LARGEST_ID)], ...] = Field(
        (), description="The numeric ids of the nodes' video and render groups."
    )


class Client(Section):
    namespace: ShortName | None = Field(None, description="Default: the server's own.")
    labels: dict[LabelKey, LabelValue] = Field(default_factory=dict, description="Default: every pod there.")

    @model_validator(mode="after")
    def _names_someone(self) -> Self:
        if not (self.namespace or self.labels):
            raise Invalid("names no client", "Give a namespace, labels, or both.")
        return self


class NetworkPolicy(Section):
    allow: tuple[Client, ...] = Field(description="The pods that may reach the server, besides the smoke test.")


class Alerts(Section):
    min_accepted_length: Positive | None = Field(
        None, description="The floor for live traffic. Default: 1.5, less for one draft token, none for lookup methods."
    )
    max_decay: Rate = Field(0.06, description="How far accepted length may sink below the pod's own good hours.")
    min_drafts: Count = Field(1000, description="Drafts in ten minutes under which a pod is too idle to judge.")
    runbook_url: Link | None = Field(None, description="Where your on-call reads a copy of docs/alerts.md.")

    @model_validator(mode="after")
    def _floor_can_be_missed(self) -> Self:
        if self.min_accepted_length is not None and self.min_accepted_length <= 1:
            message = f"is never missed at {shown(self.min_accepted_length)}: accepted length starts at 1"
            raise Invalid(message, "Write a length such as 1.8, not a rate.", at=("min_accepted_length",))
        return self


class Kubernetes(Section):
    namespace: ShortName | None = Field(None, description="Default: the one that the manifests are applied to.")
    replicas: Count = Field(1, description="Servers behind the Service.")
    rollout: Annotated[Literal["replace", "surge"], any_case("replace", "surge")] = Field(
        "replace", description="replace stops an old server to make room; surge needs spare GPUs and loses no capacity."
    )
    startup_timeout: Annotated[Count, _at_most(24 * 3600)] = Field(
        3600, description="Seconds that a server may take to download, load and compile."
    )
    labels: dict[Annotated[LabelKey, AfterValidator(_not_ours)], LabelValue] = Field(
        default_factory=dict, description="Added to every object and pod."
    )
    image_mirror: Registry | None = Field(None, description="A registry that takes the place of the image's own.")
    offline: Flag = Field(False, description="True where pods cannot reach the Hugging Face hub.")
    secrets: Secrets = Field(default_factory=Secrets, description="Secrets, by name.")
    cache: Cache = Field(default_factory=Cache, description="Where downloads and compiled kernels go.")
    volumes: dict[ShortName, Volume] = Field(default_factory=dict, description="More claims to mount, by any name.")
    placement: Placement = Field(default_factory=Placement, description="Which nodes may run the server.")
    resources: Resources = Field(default_factory=Resources, description="CPU and memory.")
    security: Security = Field(default_factory=Security, description="The pods' privileges.")
    network_policy: NetworkPolicy | None = Field(None, description="Admit only these clients. Default: no policy.")
    monitoring: Flag = Field(False, description="Render a PodMonitor and a PrometheusRule.")
    alerts: Alerts = Field(default_factory=Alerts, description="The alerts' thresholds.")

    @model_validator(mode="after")
    def _one_volume_for_a_path(self) -> Self:
        first_at: dict[str, str] = {}
        for name, volume in self.volumes.items():
            if (first := first_at.setdefault(volume.path, name)) != name:
                raise Invalid(f"is taken by the volume {first}", "Give each its own path.", ("volumes", name, "path"))
        return self
