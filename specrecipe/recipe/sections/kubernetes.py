"""What the manifests need to know about a cluster. Most of it belongs in a site file."""

from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainSerializer,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)

from specrecipe.recipe.sections.kubernetes_names import GATE_PORT, GPU_RESOURCE, OWN_LABELS, OWN_PREFIX
from specrecipe.recipe.sections.kubernetes_patches import PodPatch, ServicePatch
from specrecipe.recipe.sections.kubernetes_values import (
    LARGEST_ID,
    Cores,
    Hostname,
    LabelKey,
    Labels,
    LabelValue,
    Link,
    MountPath,
    ObjectName,
    Port,
    Registry,
    ResourceName,
    SecretName,
    ServiceName,
    ShortName,
    Size,
    SubPath,
    at_most,
)
from specrecipe.recipe.source import value_at
from specrecipe.recipe.values import (
    Count,
    CountOrZero,
    Flag,
    Invalid,
    Positive,
    Rate,
    Section,
    any_case,
    as_boolean,
    matching,
    one_or_many,
    shown,
)

EXTERNAL = "external"


class SecretKey(Section):
    name: SecretName = Field(description="A Secret in the server's namespace.")
    key: Annotated[str, matching(r"[\w.-]{1,253}", "a key of the Secret", "Write one such as token.")] = Field(
        "token", description="The key that holds the value."
    )


def _secret_shorthand(value: object) -> object:
    return {"name": value} if isinstance(value, str) else value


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
    user: Annotated[Count, at_most(LARGEST_ID)] = Field(1000, description="The user and group id under restricted.")
    groups: tuple[Annotated[CountOrZero, at_most(LARGEST_ID)], ...] = Field(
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


class Service(Section):
    name: ServiceName | None = Field(None, description="Default: the recipe's name.")
    port: Port | None = Field(None, description="Default: kubernetes.port.")
    patch: ServicePatch = Field(default_factory=dict, description="Merged into the Service, as for a type.")


class HttpRoute(Section):
    gateway: Annotated[ObjectName, matching(".{1,63}", "at most 63 characters", "It must fit in a label.")] = Field(
        description="The Gateway that the route attaches to."
    )
    namespace: ShortName | None = Field(None, description="The Gateway's namespace. Default: the server's own.")
    listener: ObjectName | None = Field(None, description="One of the Gateway's listeners. Default: all.")
    hostnames: Annotated[tuple[Hostname, ...], BeforeValidator(one_or_many, json_schema_input_type=str | list[str])] = (
        Field((), description="Default: the listener's.")
    )


class Autoscale(Section):
    min: Count = Field(2, description="The fewest replicas.")
    max: Count = Field(description="The most replicas.")
    requests_per_replica: Count | None = Field(
        None, description="Running and waiting requests. Default: the highest of smoke.concurrency that drafts."
    )
    prometheus: Link = Field(
        "http://prometheus-operated.monitoring.svc:9090", description="Where KEDA asks for the number of requests."
    )

    @model_validator(mode="after")
    def _has_room(self) -> Self:
        if self.max < self.min:
            raise Invalid(f"is under the min of {self.min}", "Raise it, or lower min.", at=("max",))
        return self


def _or_external(value: object, validate: ValidatorFunctionWrapHandler) -> object:
    """Not a union, whose every branch would complain of one mistake."""
    if value is None or isinstance(value, dict):
        return validate(value)
    if as_boolean(value) is False:
        return None
    if str(value).lower() != EXTERNAL:
        remedy = f"Write {EXTERNAL} for an autoscaler of your own, or a mapping such as {{min: 2, max: 6}} for KEDA."
        raise Invalid(f"cannot be {shown(value)}", remedy)
    return EXTERNAL


def _not_a_revision(key: str) -> str:
    if key.startswith(OWN_PREFIX) or key == "pod-template-hash":
        raise Invalid("is set anew for each rollout", "Remove it.")
    return key


_PodLabels = dict[Annotated[LabelKey, AfterValidator(_not_a_revision)], LabelValue]


class Kubernetes(Section):
    namespace: ShortName | None = Field(None, description="Default: the one that the manifests are applied to.")
    replicas: Count = Field(1, description="Servers behind the Service.")
    rollout: Annotated[Literal["replace", "surge"], any_case("replace", "surge")] = Field(
        "replace", description="replace stops an old server to make room; surge needs spare GPUs and loses no capacity."
    )
    startup_timeout: Annotated[Count, at_most(24 * 3600)] = Field(
        3600, description="Seconds that a server may take to download, load and compile."
    )
    gate: Flag = Field(False, description="A pod takes no traffic until it has passed a short smoke test of its own.")
    smoke_job: Flag = Field(True, description="False leaves the smoke Job out.")
    labels: Labels = Field(default_factory=dict, description="Added to every object and pod.")
    server_labels: _PodLabels = Field(
        default_factory=dict, description="On serving pods alone, for a router to select."
    )
    selector: _PodLabels = Field(
        default_factory=dict, description="The selector of a live Deployment that this recipe takes over."
    )
    disruption_budget: Flag = Field(True, description="False where a PodDisruptionBudget of yours covers the pods.")
    port: Port = Field(8000, description="Where vLLM listens in its pod.")
    service: Service = Field(default_factory=Service, description="The Service that clients use.")
    route: HttpRoute | None = Field(None, description="An HTTPRoute for /v1. Default: none.")
    autoscale: Annotated[
        Autoscale | None,
        WrapValidator(_or_external, json_schema_input_type=Literal["external"] | Autoscale | None),
        PlainSerializer(lambda value: value and (value if value == EXTERNAL else value.model_dump())),
    ] = Field(None, description="external where an autoscaler of yours sets the replicas, or limits for KEDA.")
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
    pod_patch: PodPatch = Field(default_factory=dict, description="Merged into the server's pod template.")

    @property
    def keda(self) -> Autoscale | None:
        return self.autoscale if isinstance(self.autoscale, Autoscale) else None

    @property
    def fewest_replicas(self) -> int:
        """Of an external autoscaler nothing is known, unless `replicas` says so."""
        return self.keda.min if self.keda else self.replicas

    @model_validator(mode="after")
    def _port_is_free(self) -> Self:
        if self.gate and self.port == GATE_PORT:
            raise Invalid("is the gate's own", "Choose another, such as 8000.", at=("port",))
        return self

    @model_validator(mode="after")
    def _pods_match_the_selector(self) -> Self:
        for key in () if self.selector else self.server_labels.keys() & OWN_LABELS:
            raise Invalid("is a label that the manifests select by", "Use another key.", ("server_labels", key))
        patched = value_at(self.pod_patch, ("metadata", "labels")) or {}
        given = {("labels",): self.labels, ("server_labels",): self.server_labels}
        for route, labels in (given | {("pod_patch", "metadata", "labels"): patched}).items():
            for key in self.selector.keys() & labels.keys():
                if labels[key] != self.selector[key]:
                    raise Invalid(
                        "differs from kubernetes.selector", "Remove it: the pods get the selector's.", (*route, key)
                    )
        return self

    @model_validator(mode="after")
    def _one_volume_for_a_path(self) -> Self:
        first_at: dict[str, str] = {}
        for name, volume in self.volumes.items():
            if (first := first_at.setdefault(volume.path, name)) != name:
                raise Invalid(f"is taken by the volume {first}", "Give each its own path.", ("volumes", name, "path"))
        return self
