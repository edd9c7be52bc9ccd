"""The values of vLLM's production-stack chart, as its release 0.1.12 turns them into pods."""

from collections.abc import Iterator

from specrecipe.recipe.source import Location, MappingNode, Problem, Scalar, SequenceNode
from specrecipe.recipe.values import as_boolean, closest
from specrecipe.sources.allowance import Allowance
from specrecipe.sources.commands import within_limit
from specrecipe.sources.host import DEFAULT_SHARED_MEMORY, Caller, Grant, bytes_in, whole
from specrecipe.sources.invocation import Invocation, Unseen
from specrecipe.sources.manifests.container import describe
from specrecipe.sources.manifests.environment import Environment
from specrecipe.sources.manifests.host import take_probes
from specrecipe.sources.manifests.nodes import mapping, mappings
from specrecipe.sources.places import first_line
from specrecipe.sources.platforms.production_stack_pod import CARRIED_OVER, workload_for
from specrecipe.sources.platforms.workload import left_out, placed

_VALUE_FLAGS = {
    "maxModelLen": "max-model-len",
    "dtype": "dtype",
    "tensorParallelSize": "tensor-parallel-size",
    "maxNumSeqs": "max-num-seqs",
    "gpuMemoryUtilization": "gpu-memory-utilization",
    "maxLoras": "max-loras",
    "runner": "runner",
    "convert": "convert",
}
_SWITCHES = {"enableChunkedPrefill": "enable-chunked-prefill", "enablePrefixCaching": "enable-prefix-caching"}
_CONFIG_KEYS = (*_VALUE_FLAGS, *_SWITCHES, "extraArgs", "prometheusMultiprocDir", "v0")
_MODEL_FLAGS = {"modelRevision": "revision", "toolCallParser": "tool-call-parser", "chatTemplate": "chat-template"}
_MODEL_SWITCHES = {"enableLoRA": "enable-lora", "enableTool": "enable-auto-tool-choice"}
_READ = (*CARRIED_OVER, *_MODEL_FLAGS, *_MODEL_SWITCHES, "enabled", "modelURL", "vllmConfig")
_READ_OF_THE_ENGINE = ("configs", "containerPort", "modelSpec", "tolerations", "vllmApiKey")
_OTHER_MODEL_KEYS = (
    *("annotations", "chatTemplateConfigMap", "initContainer", "keda", "labels", "limitGPUCores", "limitGPUMem"),
    *("limitGPUMemPercentage", "lmcacheConfig", "nodeName", "podAnnotations", "podLabels", "pvcAccessMode"),
    *("pvcAnnotations", "pvcLabels", "pvcMatchLabels", "pvcStorage", "raySpec", "requestGPUCores", "requestGPUMem"),
    *("requestGPUMemPercentage", "runtimeClassName", "serviceAnnotations", "shmSize", "storageClass"),
    "tolerationsPolicy",
)
_CHART_PROBES = {
    "startupProbe": {"failureThreshold": 60},
    "livenessProbe": {"failureThreshold": 3},
}
_PRINTED_WITH_AN_EXPONENT = 10**6


def from_values(values: MappingNode, allowance: Allowance, release: MappingNode) -> list[Invocation]:
    """`release` is the HelmRelease that holds the values, or empty."""
    engine = mapping(values, "servingEngineSpec")
    if as_boolean(engine.get("enableEngine")) is False:
        return []
    found: list[Invocation] = []
    for model in mappings(engine, "modelSpec"):
        if as_boolean(model.get("enabled")) is not False:
            found = within_limit([*found, _server(model, engine, release, allowance)])
    if place := mapping(release, "spec").places.get("valuesFrom"):
        for invocation in found:
            invocation.unseen.append(
                Unseen(first_line(place), "the values that valuesFrom adds", "Pipe in `helm template`.")
            )
    return found


def _server(model: MappingNode, engine: MappingNode, release: MappingNode, allowance: Allowance) -> Invocation:
    config, workload = mapping(model, "vllmConfig"), workload_for(model, engine, release)
    environment = Environment(workload, allowance)
    invocation = Invocation(first_line(model.places.get("modelURL", model.place)), env=environment.variables)
    invocation.words = [*_words(model, config, engine), *environment.words("args")]
    invocation.mounts = environment.scope.mounts
    if config.get("extraArgs") and not isinstance(config["extraArgs"], list):
        message, remedy = "The chart takes extraArgs only as a list.", "Make each word a separate list item."
        invocation.faults.append(Problem(config.places["extraArgs"], message, remedy, "broken-command"))
    if "raySpec" in model:
        invocation.notes.append("The RayCluster becomes one pod. To keep it on several machines, set hardware.nodes.")
    invocation.spellings = {flag: f"vllmConfig.{key}" for key, flag in (_VALUE_FLAGS | _SWITCHES).items()}
    invocation.spellings |= {flag: key for key, flag in (_MODEL_FLAGS | _MODEL_SWITCHES).items()}
    describe(invocation, workload, environment, is_partial=True)
    _take_host(invocation, model, engine)
    invocation.traps += [*_mangled(config), *_dropped(model, config, engine), *_added(invocation, model, engine)]
    others = [f"servingEngineSpec.{key}" for key in engine if key not in _READ_OF_THE_ENGINE]
    invocation.notes += left_out([*(key for key in model if key not in _READ), *others])
    if mapping(model, "lmcacheConfig").get("enabled") == "true":
        what = "the flags and variables that the chart adds for LMCache"
        invocation.unseen.append(Unseen(first_line(model.places["lmcacheConfig"]), what, "Pipe in `helm template`."))
    return invocation


def _words(model: MappingNode, config: MappingNode, engine: MappingNode) -> Iterator[Scalar]:
    if model.get("modelURL"):
        yield from placed(model.places["modelURL"], model["modelURL"])
    if engine.get("containerPort"):
        yield from placed(engine.places["containerPort"], "--port", engine["containerPort"])
    pipeline = {"pipelineParallelSize": "pipeline-parallel-size"} if "raySpec" in model else {}
    for holder, flags in ((model, _MODEL_FLAGS), (config, _VALUE_FLAGS | pipeline)):
        for key in (key for key in flags if holder.get(key) is not None):
            value = f"/templates/{holder[key]}" if key == "chatTemplate" else holder[key]
            yield from placed(holder.places[key], f"--{flags[key]}", value)
    for holder, flags in ((model, _MODEL_SWITCHES), (config, _SWITCHES)):
        for key, flag in flags.items():
            if as_boolean(holder.get(key)):
                yield from placed(holder.places[key], f"--{flag}")
            elif holder is config and (key in config or (config and key == "enablePrefixCaching")):
                yield from placed(config.places.get(key) or first_line(model.places["vllmConfig"]), f"--no-{flag}")


def _take_host(invocation: Invocation, model: MappingNode, engine: MappingNode) -> None:
    host, config = invocation.host, mapping(model, "vllmConfig")
    host.may_span = "raySpec" in model
    if port := whole(engine.get("containerPort", 8000)):
        host.callers = [Caller("The chart", port, invocation.start)]
    host.has_storage = bool(model.get("pvcStorage") or model.get("extraVolumes") or model.get("initContainer"))
    take_probes(host, engine, _CHART_PROBES)
    for name, grant in (("start_seconds", host.start_seconds), ("stall_seconds", host.stall_seconds)):
        if grant:
            setattr(host, name, grant._replace(key=f"servingEngineSpec.{grant.key}"))
    if host.gpus and "resources" not in model:
        host.gpus = host.gpus._replace(key="requestGPU")
    if host.nvidia and "resources" not in model:
        host.nvidia = host.nvidia._replace(key="requestGPUType")
    if host.shared_memory or "raySpec" in model:
        return
    if "tensorParallelSize" not in config:
        key = "vllmConfig.tensorParallelSize, without which the chart mounts no /dev/shm"
        host.shared_memory = Grant(DEFAULT_SHARED_MEMORY, invocation.start, key)
    elif size := bytes_in(model.get("shmSize")):
        host.shared_memory = Grant(size, model.places["shmSize"], "shmSize")


def _mangled(config: MappingNode) -> Iterator[Problem]:
    length = config.get("maxModelLen")
    if isinstance(length, Scalar) and not length.quoted and (whole(length) or 0) >= _PRINTED_WITH_AN_EXPONENT:
        message = f"Helm prints this as {_as_helm_prints(int(length))}, which vLLM refuses."
        remedy = f'Move it to extraArgs, as "--max-model-len={length}".'
        yield Problem(config.places["maxModelLen"], message, remedy, "mangled-value")
    if not isinstance(extra := config.get("extraArgs"), SequenceNode):
        return
    for index, word in enumerate(extra):
        if isinstance(word, dict | list):
            message = "YAML reads this as data, and the chart prints that in Go's notation, not as JSON."
            yield Problem(extra.places[index], message, "Put single quotes around it.", "mangled-value")
        elif word and not word.quoted and (whole(word) or 0) >= _PRINTED_WITH_AN_EXPONENT:
            message = f"Helm prints this as {_as_helm_prints(int(word))}, which vLLM refuses."
            yield Problem(extra.places[index], message, "Put quotes around it.", "mangled-value")


def _as_helm_prints(number: int) -> str:
    digits, exponent = f"{number:.9e}".split("e")
    return f"{digits.rstrip('0').rstrip('.')}e{exponent}"


def _dropped(model: MappingNode, config: MappingNode, engine: MappingNode) -> Iterator[Problem]:
    def dropped(holder: MappingNode, key: str, remedy: str) -> Problem:
        message = f"The chart does not read {key} here, and ignores it without a warning."
        return Problem(first_line(holder.places[key]), message, remedy, "dropped-key", "warning")

    for key in engine.keys() & {"modelURL", "vllmConfig", *_CONFIG_KEYS}:
        yield dropped(engine, key, "Move it into an entry of modelSpec.")
    with_ray = ("pipelineParallelSize",) if "raySpec" in model else ()
    for holder, known in ((model, (*_READ, *_OTHER_MODEL_KEYS)), (config, (*_CONFIG_KEYS, *with_ray))):
        for key in (key for key in holder if key not in known):
            remedy = "If vLLM has a flag for it, give that in vllmConfig.extraArgs. Otherwise remove it."
            if key in _CONFIG_KEYS:
                remedy = "Move it under vllmConfig."
            elif key == "pipelineParallelSize":
                remedy = "It is read only with raySpec. On one node, add --pipeline-parallel-size to extraArgs."
            elif match := closest(key, known):
                remedy = f"Did you mean {match}?"
            yield dropped(holder, key, remedy)


def _added(invocation: Invocation, model: MappingNode, engine: MappingNode) -> Iterator[Problem]:
    def warning(place: Location, message: str, remedy: str) -> Problem:
        return Problem(first_line(place), message, remedy, "platform-default", "warning")

    config = mapping(model, "vllmConfig")
    if config and "enablePrefixCaching" not in config and "prefix-caching" not in str(config.get("extraArgs")):
        message = "Without enablePrefixCaching, the chart turns off vLLM's prefix cache, which is on by default."
        yield warning(
            model.places["vllmConfig"], message, "Set enablePrefixCaching to true, or to false if you mean it."
        )
    if any(one.get("name") == "HF_HOME" for one in mappings(model, "env")):
        message = "The chart sets HF_HOME too, and server-side apply, which Helm 4 uses, refuses a duplicate variable."
        yield warning(invocation.env["HF_HOME"].place, message, "Set HF_HUB_CACHE instead.")
    holder = model if "runtimeClassName" in model else engine
    if invocation.host.is_amd and holder.get("runtimeClassName", "nvidia") == "nvidia":
        message = "The pod asks for the runtime class nvidia, the chart's default, which an AMD node lacks."
        place = holder.places.get("runtimeClassName") or invocation.start
        yield warning(place, message, 'Set servingEngineSpec.runtimeClassName to "".')
