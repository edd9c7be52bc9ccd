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
    name: SecretName = Field(description="The name of a Secret in the server's namespace.")
    key: Annotated[str, matching(r"[\w.-]{1,253}", "a key of the Secret", "Write one such as token.")] = Field(
        "token", description="The key in the Secret that holds the value."
    )


def _secret_shorthand(value: object) -> object:
    return {"name": value} if isinstance(value, str) else value


SecretReference = Annotated[SecretKey, BeforeValidator(_secret_shorthand, json_schema_input_type=str | SecretKey)]


class Secrets(Section):
    hub_token: SecretReference | None = Field(
        None,
        description="The Secret that holds a Hugging Face token. Write its name, or a mapping with `name` and `key`.",
    )
    api_key: SecretReference | None = Field(
        None,
        description="The Secret that holds the API key that clients must send. Write its name, or a mapping with "
        "`name` and `key`. vLLM checks the key on `/v1`, but not on `/invocations`.",
    )
    image_pull: Annotated[
        tuple[SecretName, ...], BeforeValidator(one_or_many, json_schema_input_type=str | list[str])
    ] = Field((), description="The name of an image pull Secret, or a list of names.")


class Cache(Section):
    claim: ObjectName | None = Field(
        None,
        description="A PersistentVolumeClaim to mount at `/cache`, which keeps downloads and compiled kernels. Pods "
        "on several nodes need ReadWriteMany. Default: an `emptyDir`, so every new pod downloads the model to its "
        "node's disk.",
    )


class Volume(Section):
    claim: ObjectName = Field(description="A PersistentVolumeClaim in the server's namespace.")
    path: MountPath = Field(description="The absolute path at which the pod mounts the volume.")
    sub_path: SubPath | None = Field(None, description="Mount only this folder of the volume.")
    read_only: Flag = Field(True, description="Whether the mount is read-only. False lets the server write to it.")


class Toleration(Section):
    key: LabelKey = Field(description="The taint's key.")
    operator: Annotated[Literal["Equal", "Exists"], any_case("Equal", "Exists")] | None = Field(
        None, description="`Equal` or `Exists`. Default: `Equal` if there is a `value`, and `Exists` if not."
    )
    value: LabelValue | None = Field(None, description="The taint's value.")
    effect: (
        Annotated[
            Literal["NoSchedule", "PreferNoSchedule", "NoExecute"],
            any_case("NoSchedule", "PreferNoSchedule", "NoExecute"),
        ]
        | None
    ) = Field(
        None, description="The taint's effect: `NoSchedule`, `PreferNoSchedule` or `NoExecute`. Default: every effect."
    )

    @model_validator(mode="after")
    def _exists_takes_no_value(self) -> Self:
        if self.operator == "Exists" and self.value:
            raise Invalid("cannot go with operator Exists", "Remove the value or the operator.", at=("value",))
        return self


class Placement(Section):
    gpu_resource: ResourceName = Field(
        GPU_RESOURCE,
        description="The resource name that the device plugin gives a GPU, such as `amd.com/spx_nps1` under its mixed "
        "naming. With the default name, pods avoid nodes whose GPUs are partitioned. With any other name, they do not.",
    )
    match_device_id: Flag = Field(
        True,
        description="Whether pods select nodes by the GPU's device id, a label that AMD's node labeller sets. Set it "
        "to false on a cluster without that labeller, and select the nodes with `node_selector`.",
    )
    node_selector: dict[LabelKey, LabelValue] = Field(default_factory=dict, description="Labels that a node must have.")
    tolerations: tuple[Toleration, ...] = Field(
        (), description="Other taints to tolerate. The taint named after the GPU resource is always tolerated."
    )


class Resources(Section):
    cpu: Cores | None = Field(
        None,
        description="The CPU request of each server pod, such as `16` or `500m`. There is no CPU limit. Default: 2 "
        "cores, plus 1 for each GPU.",
    )
    memory: Size | None = Field(
        None,
        description="The memory request and limit of each server pod, such as `64Gi`. Default: a request of 8Gi, plus "
        "8Gi for each GPU, and no limit.",
    )
    shared_memory: Size = Field(
        "8Gi", description="The size of `/dev/shm`. The part that is in use counts towards the pod's memory."
    )


class Security(Section):
    profile: Annotated[Literal["baseline", "restricted", "vendor"], any_case("baseline", "restricted", "vendor")] = (
        Field(
            "baseline",
            description="`baseline` runs the server as root, with the container runtime's default privileges. "
            "`restricted` runs it as `user` with no capabilities, and needs `groups` to open the GPUs. `vendor` adds "
            "host IPC and `SYS_PTRACE` and turns seccomp off, as AMD's examples do, so it needs the Pod Security "
            "level privileged.",
        )
    )
    user: Annotated[Count, at_most(LARGEST_ID)] = Field(
        1000, description="The numeric id of the user, the group and the volume owner under the `restricted` profile."
    )
    groups: tuple[Annotated[CountOrZero, at_most(LARGEST_ID)], ...] = Field(
        (),
        description="The numeric ids of the `video` and `render` groups on the nodes. Under the `restricted` profile, "
        "the server needs them to open the GPUs.",
    )


class Client(Section):
    namespace: ShortName | None = Field(
        None, description="The namespace of the client pods. Default: the server's namespace."
    )
    labels: dict[LabelKey, LabelValue] = Field(
        default_factory=dict, description="Labels that the client pods must have. Default: every pod in the namespace."
    )

    @model_validator(mode="after")
    def _names_someone(self) -> Self:
        if not (self.namespace or self.labels):
            raise Invalid("names no client", "Give a namespace, labels, or both.")
        return self


class NetworkPolicy(Section):
    allow: tuple[Client, ...] = Field(
        description="The clients that may reach the server, each with a `namespace`, pod `labels`, or both. The smoke "
        "Job and the Gateway of `route` are admitted anyway. List Prometheus here if it scrapes the server."
    )


class Alerts(Section):
    min_accepted_length: Positive | None = Field(
        None,
        description="An alert fires when a pod's accepted length on live traffic stays below this. It is separate "
        "from the smoke test's floor, so set it from a week of your own traffic. Default: 1.5, or 1.3 at a proposal "
        "length of 1, and no floor for `ngram` and `suffix`.",
    )
    max_decay: Rate = Field(
        0.06,
        description="An alert fires when a pod's accepted length over the last hour is this fraction below its usual "
        "level. The usual level is the 90th percentile of that pod's hours in the last day.",
    )
    min_drafts: Count = Field(
        1000,
        description="A pod with fewer drafts than this in ten minutes is too idle for its acceptance to be judged.",
    )
    runbook_url: Link | None = Field(
        None,
        description="The URL at which your on-call engineers can read a copy of docs/alerts.md. Each alert adds its "
        "own anchor to it. Default: the path docs/alerts.md.",
    )

    @model_validator(mode="after")
    def _floor_can_be_missed(self) -> Self:
        if self.min_accepted_length is not None and self.min_accepted_length <= 1:
            message = (
                f"must be above 1, not {shown(self.min_accepted_length)}, because accepted length is never below 1"
            )
            raise Invalid(message, "Write a length such as 1.8, not a rate.", at=("min_accepted_length",))
        return self


class Service(Section):
    name: ServiceName | None = Field(None, description="The name of the Service. Default: the recipe's name.")
    port: Port | None = Field(None, description="The port that clients connect to. Default: `kubernetes.port`.")
    patch: ServicePatch = Field(
        default_factory=dict,
        description="A strategic merge patch for any other field of the Service, such as its type or a load "
        "balancer's annotations.",
    )


class HttpRoute(Section):
    gateway: Annotated[ObjectName, matching(".{1,63}", "at most 63 characters", "It must fit in a label.")] = Field(
        description="The name of the Gateway that the route attaches to. It must allow routes from the server's "
        "namespace."
    )
    namespace: ShortName | None = Field(
        None, description="The namespace of the Gateway. Default: the server's namespace."
    )
    listener: ObjectName | None = Field(
        None, description="The one listener of the Gateway to attach to. Default: all of its listeners."
    )
    hostnames: Annotated[tuple[Hostname, ...], BeforeValidator(one_or_many, json_schema_input_type=str | list[str])] = (
        Field((), description="One host name, or a list. Default: the host names of the listener.")
    )


class Autoscale(Section):
    min: Count = Field(2, description="The minimum number of replicas. `kubernetes.replicas` is not used.")
    max: Count = Field(description="The maximum number of replicas.")
    requests_per_replica: Count | None = Field(
        None,
        description="The number of running and waiting requests that one replica should hold. Default: the highest "
        "`smoke.concurrency` at which the server still drafts.",
    )
    prometheus: Link = Field(
        "http://prometheus-operated.monitoring.svc:9090",
        description="The URL of the Prometheus server that KEDA queries for the number of requests.",
    )

    @model_validator(mode="after")
    def _has_room(self) -> Self:
        if self.max < self.min:
            raise Invalid(f"is less than min, which is {self.min}", "Raise it, or lower min.", at=("max",))
        return self


def _or_external(value: object, validate: ValidatorFunctionWrapHandler) -> object:
    """This is not a union type, because each branch of a union would report the same mistake."""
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
        raise Invalid("is reserved for labels that change with each rollout", "Remove it.")
    return key


_PodLabels = dict[Annotated[LabelKey, AfterValidator(_not_a_revision)], LabelValue]


class Kubernetes(Section):
    namespace: ShortName | None = Field(
        None, description="The namespace of every object. Default: the namespace that the manifests are applied to."
    )
    replicas: Count = Field(
        1, description="The number of servers behind the Service. They are spread over nodes where possible."
    )
    rollout: Annotated[Literal["replace", "surge"], any_case("replace", "surge")] = Field(
        "replace",
        description="`replace` stops one old server before it starts a new one, so it works on a full node, but a "
        "single replica is down meanwhile. `surge` starts the new server first, so it loses no capacity, but needs "
        "spare GPUs for one server.",
    )
    startup_timeout: Annotated[Count, at_most(24 * 3600)] = Field(
        3600,
        description="The number of seconds that a server may take to download, load and compile the model. vLLM's "
        "engine timeout is raised to match.",
    )
    gate: Flag = Field(
        False,
        description="Keeps each new pod out of the Service until it has passed a short smoke test. A bad revision "
        "then stalls its rollout and takes no traffic. Use it with `rollout: surge`, so that every old pod keeps "
        "serving.",
    )
    smoke_job: Flag = Field(
        True,
        description="Whether to render the Job that runs the smoke test on each replica after a deployment. A failed "
        "Job rolls nothing back.",
    )
    labels: Labels = Field(
        default_factory=dict, description="Labels to add to every object and pod. They are never added to a selector."
    )
    server_labels: _PodLabels = Field(
        default_factory=dict,
        description="Labels for the serving pods only, which a router can select. Job pods, trial pods and the "
        "workers of a multi-node server do not get them.",
    )
    selector: _PodLabels = Field(
        default_factory=dict,
        description="The selector of a live Deployment that this recipe takes over. The pods then carry these labels "
        "instead of specrecipe's `app.kubernetes.io` labels. Kubernetes refuses to change the selector of a "
        "Deployment that exists.",
    )
    disruption_budget: Flag = Field(
        True,
        description="Whether to render a PodDisruptionBudget when there are several replicas or `autoscale` is set. "
        "Set it to false if a budget of yours covers the pods, because Kubernetes evicts no pod that has two.",
    )
    port: Port = Field(8000, description="The port that vLLM listens on in its pod.")
    service: Service = Field(default_factory=Service, description="The Service that clients use.")
    route: HttpRoute | None = Field(
        None,
        description="Renders a Gateway API HTTPRoute, which forwards only `/v1` and has no request timeout. Default: "
        "no route.",
    )
    autoscale: Annotated[
        Autoscale | None,
        WrapValidator(_or_external, json_schema_input_type=Literal["external"] | Autoscale | None),
        PlainSerializer(lambda value: value and (value if value == EXTERNAL else value.model_dump())),
    ] = Field(
        None,
        description="A mapping such as `{min: 2, max: 6}` renders a KEDA ScaledObject, and `external` means that you "
        "run your own autoscaler. In both cases the manifests set no replica count. Before you turn it on for a live "
        "server, take the step that `render` prints, or the server drops to one replica.",
    )
    image_mirror: Registry | None = Field(
        None,
        description="A registry to use instead of the one in the image's name. For example, "
        "`registry.example.com/hub` gives `registry.example.com/hub/vllm/vllm-openai-rocm`.",
    )
    offline: Flag = Field(
        False,
        description="Set it to true if pods cannot reach the Hugging Face hub. They then never contact it, so the "
        "models must already be on a volume.",
    )
    secrets: Secrets = Field(
        default_factory=Secrets,
        description="The Kubernetes Secrets that the pods use. A recipe holds only their names, never their values.",
    )
    cache: Cache = Field(default_factory=Cache, description="Where downloads and compiled kernels are kept.")
    volumes: dict[ShortName, Volume] = Field(
        default_factory=dict, description="More PersistentVolumeClaims to mount, each under a name that you choose."
    )
    placement: Placement = Field(default_factory=Placement, description="Which nodes may run the server.")
    resources: Resources = Field(default_factory=Resources, description="The CPU and memory of each server pod.")
    security: Security = Field(default_factory=Security, description="The privileges that the pods run with.")
    network_policy: NetworkPolicy | None = Field(
        None,
        description="Renders a NetworkPolicy that admits only the listed clients. It does not restrict egress. "
        "Default: no policy.",
    )
    monitoring: Flag = Field(
        False,
        description="Renders a PodMonitor, and a PrometheusRule with the alerts. The cluster needs the Prometheus "
        "Operator.",
    )
    alerts: Alerts = Field(
        default_factory=Alerts, description="The thresholds of the alerts that `monitoring` renders."
    )
    pod_patch: PodPatch = Field(
        default_factory=dict,
        description="A strategic merge patch for the server's pod template, for any field that no other key sets. The "
        "server's container is named `vllm`; set its image and arguments with `vllm.image` and `vllm.args`. "
        "`serve.sh` and `--launch local` do not use the patch.",
    )

    @property
    def keda(self) -> Autoscale | None:
        return self.autoscale if isinstance(self.autoscale, Autoscale) else None

    @property
    def fewest_replicas(self) -> int:
        """The minimum of an external autoscaler is unknown, so `replicas` stands for it."""
        return self.keda.min if self.keda else self.replicas

    @model_validator(mode="after")
    def _port_is_free(self) -> Self:
        if self.gate and self.port == GATE_PORT:
            raise Invalid("is the port that the gate uses", "Choose another, such as 8000.", at=("port",))
        return self

    @model_validator(mode="after")
    def _pods_match_the_selector(self) -> Self:
        for key in () if self.selector else self.server_labels.keys() & OWN_LABELS:
            raise Invalid(
                "is a label that the manifests use in their selectors", "Use another key.", ("server_labels", key)
            )
        patched = value_at(self.pod_patch, ("metadata", "labels")) or {}
        given = {("labels",): self.labels, ("server_labels",): self.server_labels}
        for route, labels in (given | {("pod_patch", "metadata", "labels"): patched}).items():
            for key in self.selector.keys() & labels.keys():
                if labels[key] != self.selector[key]:
                    raise Invalid(
                        "differs from kubernetes.selector",
                        "Remove it. The pods get this label from the selector.",
                        (*route, key),
                    )
        return self

    @model_validator(mode="after")
    def _one_volume_for_a_path(self) -> Self:
        first_at: dict[str, str] = {}
        for name, volume in self.volumes.items():
            if (first := first_at.setdefault(volume.path, name)) != name:
                raise Invalid(f"is taken by the volume {first}", "Give each its own path.", ("volumes", name, "path"))
        return self
