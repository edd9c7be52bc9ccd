"""One server, written in each form that lint reads in place. Every flag and variable has lines of its own."""

import json
import shlex
import textwrap
from typing import NamedTuple

IMAGE = "vllm/vllm-openai-rocm:v0.35.0"


class Server(NamedTuple):
    model: str = "Qwen/Qwen3-8B"
    flags: dict = {}  # noqa: RUF012 (never changed) A value is text, a mapping for JSON, or None for a switch.
    env: dict = {}  # noqa: RUF012
    joined: bool = False  # --flag=value
    spread: bool = False  # JSON over several lines, where the form allows it

    @property
    def gpus(self):
        return int(self.flags.get("tensor-parallel-size", 1))

    def words(self, *, may_spread=False):
        """Those of each flag."""
        for name, value in self.flags.items():
            if isinstance(value, dict):
                value = json.dumps(value, indent=2 if may_spread and self.spread else None)
            yield [f"--{name}"] if value is None else [f"--{name}={value}"] if self.joined else [f"--{name}", value]


def _indented(text, spaces):
    return textwrap.indent(text, " " * spaces)


def _command(server, start="vllm serve"):
    return " \\\n  ".join([start, server.model, *map(shlex.join, server.words(may_spread=True))]) + "\n"


def _exports(server):
    return "".join(f"export {name}={value}\n" for name, value in server.env.items())


def _items(rows):
    """A flag's words share a line only in flow style, so a value may stand on the line below its flag."""
    return "".join(f"- {json.dumps(word)}\n" for words in rows for word in words)


def _arguments(server):
    return "args:\n" + _items([[server.model], *server.words()])


def _env(server):
    return "env:\n" + "".join(f"- {{name: {name}, value: '{value}'}}\n" for name, value in server.env.items())


def _container(server, start, name="vllm"):
    rest = f"image: {IMAGE}\nresources: {{limits: {{amd.com/gpu: {server.gpus}}}}}\n{start}"
    return f"- name: {name}\n{_indented(rest, 2)}"


def _pod(server, start, more=""):
    return f"hostIPC: true\ncontainers:\n{_container(server, start)}{more}"


def _deployment(pod):
    head = "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: chat}\n"
    return f"{head}spec:\n  selector: {{}}\n  template:\n    spec:\n{_indented(pod, 6)}"


def _config_map(data):
    return f"apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: settings}}\ndata:\n{_indented(data, 2)}---\n"


def script(server):
    return {"start.sh": f"#!/bin/bash\nset -e\n{_exports(server)}{_command(server, 'exec vllm serve')}"}


def script_with_an_array(server):
    rows = "".join(f"  {shlex.join(words)}\n" for words in server.words(may_spread=True))
    return {
        "start.sh": f'MODEL={server.model}\nFLAGS=(\n{rows})\n{_exports(server)}vllm serve "$MODEL" "${{FLAGS[@]}}"\n'
    }


def slurm(server):
    head = f"#!/bin/bash\n#SBATCH --gres=gpu:{server.gpus}\n#SBATCH --container-image={IMAGE}\n"
    return {"job.sbatch": head + _exports(server) + _command(server, "srun vllm serve")}


def docker_run(server):
    variables = "".join(f" \\\n  -e {name}={value}" for name, value in server.env.items())
    return {"run.sh": _command(server, f"docker run --device /dev/kfd --ipc=host{variables} \\\n  {IMAGE}")}


def _service(server, command):
    variables = "".join(f"  {name}: '{value}'\n" for name, value in server.env.items())
    service = f"image: {IMAGE}\ndevices: [/dev/kfd]\nipc: host\nenvironment:\n{variables}command:{command}"
    return {"compose.yaml": f"services:\n  chat:\n{_indented(service, 4)}"}


def compose(server):
    return _service(server, "\n" + _items([[server.model], *server.words()]))


def compose_as_text(server):
    return _service(
        server, " >\n" + "".join(f"  {line}\n" for line in [server.model, *map(shlex.join, server.words())])
    )


def _config(server):
    def written(value):
        if isinstance(value, dict):
            return "".join(f"\n  {key}: {json.dumps(item)}" for key, item in value.items())
        return " true" if value is None else f" {value}"

    return f"model: {server.model}\n" + "".join(f"{name}:{written(value)}\n" for name, value in server.flags.items())


def config_file(server):
    return {"start.sh": f"{_exports(server)}vllm serve --config vllm.yaml\n", "vllm.yaml": _config(server)}


def config_file_alone(server):
    return {"vllm.yaml": _config(server)}


def deployment(server):
    return {"deploy.yaml": _deployment(_pod(server, _arguments(server) + _env(server)))}


def deployment_with_a_shell(server):
    start = f"command: [bash, -c]\nargs:\n- |\n{_indented(_command(server), 2)}{_env(server)}"
    return {"deploy.yaml": _deployment(_pod(server, start))}


def deployment_with_config_maps(server):
    data = "".join(f"{name}: '{value}'\n" for name, value in server.env.items())
    start = "args: [--config, /etc/vllm/vllm.yaml]\nenvFrom: [{configMapRef: {name: settings}}]\n"
    start += "volumeMounts: [{name: settings, mountPath: /etc/vllm}]\n"
    pod = _pod(server, start, "volumes: [{name: settings, configMap: {name: settings}}]\n")
    return {"deploy.yaml": _config_map(f"{data}vllm.yaml: |\n{_indented(_config(server), 2)}") + _deployment(pod)}


def leader_worker_set(server):
    head = "apiVersion: leaderworkerset.x-k8s.io/v1\nkind: LeaderWorkerSet\nmetadata: {name: chat}\n"
    pod = _indented(_pod(server, _arguments(server) + _env(server)), 8)
    return {"lws.yaml": f"{head}spec:\n  leaderWorkerTemplate:\n    size: 1\n    workerTemplate:\n      spec:\n{pod}"}


_INFERENCE_SERVICE = "apiVersion: serving.kserve.io/v1beta1\nkind: InferenceService\nmetadata: {name: chat}\n"


def inference_service(server):
    pod = _indented(_pod(server, _arguments(server) + _env(server)), 4)
    return {"isvc.yaml": f"{_INFERENCE_SERVICE}spec:\n  predictor:\n{pod}"}


def inference_service_with_a_runtime(server):
    container = _container(server, "args: [--model=/mnt/models, '--served-model-name={{.Name}}']\n")
    runtime = "apiVersion: serving.kserve.io/v1alpha1\nkind: ServingRuntime\nmetadata: {name: rocm}\n"
    runtime += f"spec:\n  containers:\n{_indented(container, 2)}---\n"
    model = f"runtime: rocm\nstorageUri: hf://{server.model}\nargs:\n{_items(server.words())}{_env(server)}"
    predictor = f"spec:\n  predictor:\n    hostIPC: true\n    model:\n{_indented(model, 6)}"
    return {"isvc.yaml": runtime + _INFERENCE_SERVICE + predictor}


def llm_inference_service(server):
    flags = "".join(f"    {shlex.join(words)}\n" for words in server.words())
    container = _container(server, f"{_env(server)}- name: VLLM_ADDITIONAL_ARGS\n  value: >-\n{flags}", "main")
    head = "apiVersion: serving.kserve.io/v1alpha2\nkind: LLMInferenceService\nmetadata: {name: chat}\n"
    model = f"  model:\n    uri: hf://{server.model}\n"
    return {"llm.yaml": f"{head}spec:\n{model}  template:\n    containers:\n{_indented(container, 4)}"}


def production_stack(server):
    repository, tag = IMAGE.split(":")
    entry = f"repository: {repository}\ntag: {tag}\nmodelURL: {server.model}\nrequestGPU: {server.gpus}\n"
    entry += f"requestGPUType: amd.com/gpu\n{_env(server)}vllmConfig:\n  enablePrefixCaching: true\n"
    rest = server._replace(flags={key: value for key, value in server.flags.items() if key != "tensor-parallel-size"})
    entry += f"  tensorParallelSize: {server.gpus}\n  extraArgs:\n{_indented(_items(rest.words()), 2)}"
    head = "servingEngineSpec:\n  runtimeClassName: ''\n  modelSpec:\n  - name: chat\n"
    return {"values.yaml": head + _indented(entry, 4)}


def helm_release(server):
    head = "apiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\nmetadata: {name: stack}\nspec:\n  values:\n"
    return {"release.yaml": head + _indented(production_stack(server)["values.yaml"], 4)}


FORMS = [
    script,
    script_with_an_array,
    slurm,
    docker_run,
    compose,
    compose_as_text,
    config_file,
    config_file_alone,
    deployment,
    deployment_with_a_shell,
    deployment_with_config_maps,
    leader_worker_set,
    inference_service,
    inference_service_with_a_runtime,
    llm_inference_service,
    production_stack,
    helm_release,
]
