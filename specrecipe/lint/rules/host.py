"""Rules about a pod, a container or a job that someone else wrote. Render cannot get these wrong."""

import re
from collections.abc import Iterator

from specrecipe.lint.rule import Fault, Rule, declare, rule
from specrecipe.lint.rules.parallelism import PCP
from specrecipe.lint.subject import Subject
from specrecipe.recipe.gpus import GIB, GPUS_PER_NODE
from specrecipe.recipe.source import Severity
from specrecipe.sources.host import DEFAULT_SHARED_MEMORY

_SHORTEST_START, _GENEROUS_START = 600, 1200
_LARGE_WEIGHTS = 200 * GIB
_SHORTEST_STALL, _LONGEST_SEEN_STALL = 30, 70
_NO_SUCH_PATHS = ("/", "/healthz", "/livez", "/live", "/v1/health")
_SPREADING_FLAGS = ("data-parallel-size-local", "data-parallel-rank", "data-parallel-start-rank")

declare(
    Rule(
        "broken-command",
        "error",
        "The words do not make the command that was meant.",
        "A lost backslash, a stray word or a doubled `vllm serve` stops vLLM, or starts it without the flags below.",
    ),
    Rule(
        "mangled-value",
        "error",
        "A value does not reach vLLM as it was meant.",
        "A second shell strips JSON of its quotes, an argument list keeps a shell's quotes, and Helm prints a "
        "million as 1e+06. The file looks right, and vLLM exits.",
        "KServe 0.20's preset; production-stack 0.1.12",
    ),
    Rule(
        "dropped-key",
        "warning",
        "A key is dropped in silence.",
        "The production-stack chart drops unknown keys, so a `speculativeConfig` gives a server that does not "
        "speculate. vLLM drops a `false` in a config file if its key is written with underscores.",
        "production-stack 0.1.12; load_config_file in vllm/utils/argparse_utils.py",
    ),
    Rule(
        "platform-default",
        "warning",
        "What the platform adds by itself works against this server.",
        "KServe's preset and production-stack's chart are written for NVIDIA nodes, and the chart turns the prefix "
        "cache off. A cluster may have changed these defaults, so most of these findings are warnings.",
        "KServe 0.20's preset; production-stack 0.1.12",
    ),
)


def spans_machines(subject: Subject) -> bool:
    """Through Ray or separate data-parallel ranks, where the flags do not say how many machines there are."""
    args, may_span = subject.args, bool(subject.host and subject.host.may_span)
    spreads = _uses_ray(subject) or may_span or any(flag in args for flag in _SPREADING_FLAGS)
    return subject.hardware.nodes == 1 and spreads


def _uses_ray(subject: Subject) -> bool:
    return "ray" in map(subject.args.text, ("distributed-executor-backend", "data-parallel-backend"))


def _gpus_needed(subject: Subject) -> int:
    return subject.hardware.world_size * (subject.args.count(PCP) or 1)


@rule("gpu-request", "error", "The server is given other GPUs than its flags use.")
def gpu_request(subject: Subject) -> Iterator[Fault]:
    """With too few, vLLM fails after the pod is scheduled and the image pulled. With too many, the rest sit idle. A
    container that asks for none is a warning, since a runtime or a webhook may supply them.
    """
    if not (host := subject.host) or not subject.gpu:
        return
    if host.nvidia and not host.is_amd:
        if subject.image.platform == "rocm" and subject.recipe.vllm.image:
            message = "This asks for NVIDIA GPUs, and the image is built for AMD's."
            remedy = f"Use {host.nvidia.key} instead." if "kfd" in host.nvidia.key else "Ask for amd.com/gpu instead."
            yield Fault((), message, remedy, place=host.nvidia.place)
    elif host.gpus and not host.gpus.amount:
        what = host.gpus.key if "kfd" in host.gpus.key else f"a request for them in {host.gpus.key}"
        yield Fault((), "The server is given no GPU.", f"Add {what}.", "warning", place=host.gpus.place)
    elif not subject.hides_flags:
        yield from _miscounted(subject)


def _miscounted(subject: Subject) -> Iterator[Fault]:
    assert subject.host
    host, nodes, total = subject.host, subject.hardware.nodes, _gpus_needed(subject)
    machines = host.machines if spans_machines(subject) else nodes
    if nodes == 1 and any(flag in subject.args for flag in _SPREADING_FLAGS):
        local = subject.args.count(_SPREADING_FLAGS[0]) or 0
        total = total // subject.hardware.data_parallel * local
        machines = 1 if local and (total <= GPUS_PER_NODE or not _uses_ray(subject)) else None
        if machines and total > GPUS_PER_NODE and not host.gpus:
            message = f"{local} engines need {total} GPUs on this node, and a node has {GPUS_PER_NODE}."
            yield Fault(subject.flag_route(_SPREADING_FLAGS[0]), message, "Start fewer engines here, or smaller ones.")
    if not machines:
        return
    if nodes > 1 and host.machines not in (None, nodes):
        message = f"--nnodes is {nodes}, and {host.machines} machines are started."
        yield Fault(("hardware", "nodes"), message, "Make the two numbers agree.")
        return
    needed, each = -(-total // machines), f" on each of {machines} machines" if machines > 1 else ""
    message = f"The flags use {needed} GPU{'s' * (needed > 1)}{each}"
    for name in ("HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"):
        if 0 < (visible := len(subject.env.get(name, "").replace(",", " ").split())) < needed:
            remedy = "List more of them, or lower hardware.tensor_parallel."
            yield Fault(subject.variable_route(name), f"{message}, and {name} shows it {visible}.", remedy)
    if (gpus := host.gpus) and gpus.amount != needed and (gpus.amount < needed or not host.is_shared):
        remedy = f"Ask for {needed} in {gpus.key}, or change hardware.tensor_parallel."
        severity: Severity | None = None if gpus.amount < needed else "warning"
        yield Fault((), f"{message}, and this gives it {gpus.amount}.", remedy, severity, place=gpus.place)


@rule(
    "shared-memory",
    "error",
    "/dev/shm is too small for a server on several GPUs.",
    source="check_shm_free_space in vllm/distributed/device_communicators/shm_broadcast.py",
)
def shared_memory(subject: Subject) -> Iterator[Fault]:
    """vLLM's workers and RCCL talk through shared memory. A container's default of 64 MB does not hold one of
    vLLM's queues. Less than 1 GiB is a warning.
    """
    grant = subject.host and subject.host.shared_memory
    workers = subject.hardware.tensor_parallel * subject.hardware.pipeline_parallel
    if grant and workers > 1 and grant.amount < GIB:
        message = f"{workers} workers share {grant.amount >> 20} MiB of /dev/shm."
        severity: Severity | None = None if grant.amount <= DEFAULT_SHARED_MEMORY else "warning"
        yield Fault((), message, f"Give them 8 GiB or more, with {grant.key}.", severity, place=grant.place)


@rule("service-links", "error", "A Service named vllm overwrites VLLM_PORT.", source="get_vllm_port in vllm/envs.py")
def service_links(subject: Subject) -> Iterator[Fault]:
    """Kubernetes gives each new pod a variable NAME_PORT for every Service in its namespace. vLLM reads VLLM_PORT,
    finds an address there and exits. The first pod may start before the Service exists, so it fails at a restart.
    """
    if subject.host and (place := subject.host.service_link) and "VLLM_PORT" not in subject.env:
        message = "Kubernetes puts this Service's address in VLLM_PORT, and vLLM exits on it."
        yield Fault((), message, "Set 'enableServiceLinks: false' in the pod's spec.", place=place)


@rule("short-startup", "warning", "A probe may end the server while it is still loading.")
def short_startup(subject: Subject) -> Iterator[Fault]:
    """A first start downloads weights, compiles kernels and captures graphs. A probe that gives up first restarts
    the pod for ever. Lint wants 10 minutes, and 20 for weights above 200 GiB.
    """
    grant = subject.host and subject.host.start_seconds
    is_large = subject.target and (subject.target.weight_bytes or 0) > _LARGE_WEIGHTS
    if grant and grant.amount < (_GENEROUS_START if is_large else _SHORTEST_START):
        message = f"The {grant.key} ends a server that has not started within {grant.amount} s."
        remedy = "Add a startupProbe whose" if "liveness" in grant.key else "Raise it, so that"
        remedy += " failureThreshold times periodSeconds is 1800 or more."
        yield Fault((), message, remedy, place=grant.place)


@rule("strict-liveness", "warning", "The liveness probe may end a server that is only compiling.")
def strict_liveness(subject: Subject) -> Iterator[Fault]:
    """Kernels that are compiled at their first use have stalled a speculating engine for 30 to 70 s, when the first
    real traffic arrived. Less than 30 s is a warning, and up to 70 s a note.
    """
    grant = subject.host and subject.host.stall_seconds
    if grant and grant.amount <= _LONGEST_SEEN_STALL and subject.plan.speculator.enabled:
        message = f"The {grant.key} restarts a server that stalls for {grant.amount} s."
        remedy = "Raise its failureThreshold, so that it waits some minutes."
        yield Fault((), message, remedy, None if grant.amount < _SHORTEST_STALL else "note", place=grant.place)


@rule("unreachable-server", "error", "A probe or a Service asks where vLLM does not answer.")
def unreachable_server(subject: Subject) -> Iterator[Fault]:
    """The pod never turns ready, is restarted for ever, or refuses every connection. A pod with a second container
    is not judged, since that may be a proxy.
    """
    if not (host := subject.host) or subject.hides_flags:
        return
    if host.loopback and host.callers:
        message = f"{host.callers[0].title} asks the pod's address, and vLLM listens on loopback alone."
        yield Fault((), message, "Remove --host.", place=host.loopback)
    has_a_key = "api-key" in subject.args or "VLLM_API_KEY" in subject.env
    for title, port, place, path, is_signed in host.callers:
        if isinstance(port, str) and re.fullmatch(r"[a-z][a-z0-9-]*", port):
            yield Fault(
                (), f"{title} asks a port named {port}, which the container lacks.", "Give its number.", place=place
            )
        elif isinstance(port, int) and host.port not in (None, port):
            message = f"{title} asks port {port}, and vLLM listens on {host.port}."
            yield Fault((), message, "Make the two agree, or remove --port.", place=place)
        elif path in _NO_SUCH_PATHS and subject.plan.runtime.is_certain and "middleware" not in subject.args:
            yield Fault((), f"{title} gets {path}, which vLLM does not have.", "Get /health.", place=place)
        elif path.startswith("/v1") and has_a_key and not is_signed:
            yield Fault((), f"{title} gets {path}, which asks for the API key.", "Get /health.", place=place)


@rule("no-readiness", "warning", "The pod takes traffic before vLLM has loaded.")
def no_readiness(subject: Subject) -> Iterator[Fault]:
    """Without a readiness or startup probe, a pod is ready as soon as its container starts. A rollout then stops
    the old pods while the new ones load, and does so even if they never will.
    """
    if subject.host and (place := subject.host.without_readiness):
        message = "This container has no readinessProbe, so it takes traffic while the model loads."
        yield Fault((), message, "Add one that gets /health.", place=place)
