"""Rules about a pod, a container or a job that specrecipe did not render. Rendered output cannot break them."""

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
        "The command line is malformed.",
        "A missing backslash, a stray word or a repeated `vllm serve` stops vLLM, or starts it without the flags "
        "that follow.",
    ),
    Rule(
        "mangled-value",
        "error",
        "A shell, an argument list or a template changes a value before vLLM reads it.",
        "A nested shell removes the quotes inside JSON, an argument list keeps quotes that were meant for a shell, "
        "and Helm prints a million as 1e+06. The file looks right, but vLLM exits.",
        "KServe 0.20's preset; production-stack 0.1.12",
    ),
    Rule(
        "dropped-key",
        "warning",
        "A key is silently ignored.",
        "The production-stack chart drops unknown keys, so a `speculativeConfig` gives a server that does not "
        "speculate. vLLM drops a `false` in a config file if its key is written with underscores.",
        "production-stack 0.1.12; load_config_file in vllm/utils/argparse_utils.py",
    ),
    Rule(
        "platform-default",
        "warning",
        "A default of the serving platform causes problems for this server.",
        "KServe's preset and production-stack's chart are written for NVIDIA nodes, and the chart turns the prefix "
        "cache off. A cluster may have changed these defaults, so most of these findings are warnings.",
        "KServe 0.20's preset; production-stack 0.1.12",
    ),
)


def spans_machines(subject: Subject) -> bool:
    """Whether the server may span machines through Ray or separate data-parallel ranks, without --nnodes."""
    args, may_span = subject.args, bool(subject.host and subject.host.may_span)
    spreads = _uses_ray(subject) or may_span or any(flag in args for flag in _SPREADING_FLAGS)
    return subject.hardware.nodes == 1 and spreads


def _uses_ray(subject: Subject) -> bool:
    return "ray" in map(subject.args.text, ("distributed-executor-backend", "data-parallel-backend"))


def _gpus_needed(subject: Subject) -> int:
    return subject.hardware.world_size * (subject.args.count(PCP) or 1)


@rule("gpu-request", "error", "The GPUs that the server is given do not match its flags or its image.")
def gpu_request(subject: Subject) -> Iterator[Fault]:
    """With too few GPUs, vLLM fails, but only after the pod is scheduled and the image is pulled. With too many, the
    extra GPUs sit idle. A container that requests none gets a warning, because a runtime or a webhook may supply them.
    """
    if not (host := subject.host) or not subject.gpu:
        return
    if host.nvidia and not host.is_amd:
        if subject.image.platform == "rocm" and subject.recipe.vllm.image:
            message = "This asks for NVIDIA GPUs, but the image is built for AMD GPUs."
            remedy = f"Use {host.nvidia.key} instead." if "kfd" in host.nvidia.key else "Ask for amd.com/gpu instead."
            yield Fault((), message, remedy, place=host.nvidia.place)
    elif host.gpus and not host.gpus.amount:
        what = host.gpus.key if "kfd" in host.gpus.key else f"a GPU request in {host.gpus.key}"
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
            yield Fault(
                subject.flag_route(_SPREADING_FLAGS[0]),
                message,
                "Start fewer engines on this node, or give each one fewer GPUs.",
            )
    if not machines:
        return
    if nodes > 1 and host.machines not in (None, nodes):
        message = f"--nnodes is {nodes}, but {host.machines} machines are started."
        yield Fault(("hardware", "nodes"), message, "Make the two numbers agree.")
        return
    needed, each = -(-total // machines), f" on each of {machines} machines" if machines > 1 else ""
    message = f"The flags use {needed} GPU{'s' * (needed > 1)}{each}"
    for name in ("HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"):
        if 0 < (visible := len(subject.env.get(name, "").replace(",", " ").split())) < needed:
            remedy = "List more GPUs, or lower hardware.tensor_parallel."
            yield Fault(subject.variable_route(name), f"{message}, but {name} lists only {visible}.", remedy)
    if (gpus := host.gpus) and gpus.amount != needed and (gpus.amount < needed or not host.is_shared):
        remedy = f"Ask for {needed} in {gpus.key}, or change hardware.tensor_parallel."
        severity: Severity | None = None if gpus.amount < needed else "warning"
        yield Fault((), f"{message}, but the server is given {gpus.amount}.", remedy, severity, place=gpus.place)


@rule(
    "shared-memory",
    "error",
    "/dev/shm is too small for a server on several GPUs.",
    source="check_shm_free_space in vllm/distributed/device_communicators/shm_broadcast.py",
)
def shared_memory(subject: Subject) -> Iterator[Fault]:
    """vLLM's workers and RCCL communicate through shared memory. A container's default of 64 MB is too small for even
    one of vLLM's queues. A larger size that is still under 1 GiB is a warning.
    """
    grant = subject.host and subject.host.shared_memory
    workers = subject.hardware.tensor_parallel * subject.hardware.pipeline_parallel
    if grant and workers > 1 and grant.amount < GIB:
        message = f"{workers} workers share {grant.amount >> 20} MiB of /dev/shm."
        severity: Severity | None = None if grant.amount <= DEFAULT_SHARED_MEMORY else "warning"
        yield Fault((), message, f"Give them 8 GiB or more, with {grant.key}.", severity, place=grant.place)


@rule("service-links", "error", "A Service named vllm overwrites VLLM_PORT.", source="get_vllm_port in vllm/envs.py")
def service_links(subject: Subject) -> Iterator[Fault]:
    """Kubernetes gives each new pod a variable NAME_PORT for every Service in its namespace. vLLM expects a number in
    VLLM_PORT, finds an address, and exits. The first pod may start before the Service exists, so the failure may appear
    only at a restart.
    """
    if subject.host and (place := subject.host.service_link) and "VLLM_PORT" not in subject.env:
        message = "Kubernetes puts this Service's address in VLLM_PORT, which makes vLLM exit."
        yield Fault((), message, "Set 'enableServiceLinks: false' in the pod's spec.", place=place)


@rule("short-startup", "warning", "A probe may kill the server while it is still loading.")
def short_startup(subject: Subject) -> Iterator[Fault]:
    """On its first start, a server downloads weights, compiles kernels and captures graphs. A probe that times out
    before that is done restarts the pod again and again. Lint expects the probes to allow 10 minutes, or 20 minutes for
    weights above 200 GiB.
    """
    grant = subject.host and subject.host.start_seconds
    is_large = subject.target and (subject.target.weight_bytes or 0) > _LARGE_WEIGHTS
    if grant and grant.amount < (_GENEROUS_START if is_large else _SHORTEST_START):
        message = f"The {grant.key} kills a server that has not started within {grant.amount} s."
        remedy = "Add a startupProbe whose" if "liveness" in grant.key else "Raise it, so that"
        remedy += " failureThreshold times periodSeconds is 1800 or more."
        yield Fault((), message, remedy, place=grant.place)


@rule("strict-liveness", "warning", "The liveness probe may kill a server that is only compiling kernels.")
def strict_liveness(subject: Subject) -> Iterator[Fault]:
    """Some kernels are compiled on first use. That has stalled an engine with speculative decoding for 30 to 70 s when
    the first real traffic arrived. A probe that allows less than 30 s gets a warning, and one that allows up to 70 s
    gets a note.
    """
    grant = subject.host and subject.host.stall_seconds
    if grant and grant.amount <= _LONGEST_SEEN_STALL and subject.plan.speculator.enabled:
        message = f"The {grant.key} restarts a server that stalls for {grant.amount} s."
        remedy = "Raise its failureThreshold, so that it waits several minutes."
        yield Fault((), message, remedy, None if grant.amount < _SHORTEST_STALL else "note", place=grant.place)


@rule("unreachable-server", "error", "A probe or a Service uses an address, port or path where vLLM does not answer.")
def unreachable_server(subject: Subject) -> Iterator[Fault]:
    """The pod never becomes ready, keeps restarting, or refuses every connection. Lint skips a pod with a second
    container, which may be a proxy.
    """
    if not (host := subject.host) or subject.hides_flags:
        return
    if host.loopback and host.callers:
        message = f"{host.callers[0].title} connects to the pod's address, but vLLM listens only on loopback."
        yield Fault((), message, "Remove --host.", place=host.loopback)
    has_a_key = "api-key" in subject.args or "VLLM_API_KEY" in subject.env
    for title, port, place, path, is_signed in host.callers:
        if isinstance(port, str) and re.fullmatch(r"[a-z][a-z0-9-]*", port):
            yield Fault(
                (),
                f"{title} uses a port named {port}, but the container has no port with that name.",
                "Use the port's number.",
                place=place,
            )
        elif isinstance(port, int) and host.port not in (None, port):
            message = f"{title} uses port {port}, but vLLM listens on {host.port}."
            yield Fault((), message, "Make the two agree, or remove --port.", place=place)
        elif path in _NO_SUCH_PATHS and subject.plan.runtime.is_certain and "middleware" not in subject.args:
            yield Fault((), f"{title} requests {path}, which vLLM does not serve.", "Use /health instead.", place=place)
        elif path.startswith("/v1") and has_a_key and not is_signed:
            yield Fault((), f"{title} requests {path}, which needs the API key.", "Use /health instead.", place=place)


@rule("no-readiness", "warning", "The pod takes traffic before vLLM has loaded.")
def no_readiness(subject: Subject) -> Iterator[Fault]:
    """Without a readiness or startup probe, a pod is ready as soon as its container starts. A rollout then stops the
    old pods while the new ones are still loading, even if the new ones never finish.
    """
    if subject.host and (place := subject.host.without_readiness):
        message = "This container has no readinessProbe, so it takes traffic while the model loads."
        yield Fault((), message, "Add a readinessProbe that requests /health.", place=place)
