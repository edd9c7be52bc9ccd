"""Manifests, KServe's objects and production-stack's values that someone else wrote."""

import pytest

from specrecipe.yaml_text import yaml_text

IMAGE, MODEL = "vllm/vllm-openai-rocm:v0.35.0", "Qwen/Qwen3-8B"
NGRAM = '{"method": "ngram", "num_speculative_tokens": 3}'
RAY = "--distributed-executor-backend=ray"
HEALTH = {"httpGet": {"path": "/health", "port": 8000}}
SERVICE = {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "vllm"}, "spec": {}}
LABELS = {"app": "chat"}
LABELLED = {"metadata": {"labels": LABELS}}
SHARED_MEMORY = {"volumeMounts": [{"name": "shm", "mountPath": "/dev/shm"}]}


def gpus(count, resource="amd.com/gpu"):
    return {"resources": {"limits": {resource: count}}}


def pod(*flags, spec=None, **fields):
    container = {"name": "vllm", "image": IMAGE, "args": [MODEL, *flags], "readinessProbe": HEALTH} | gpus(1) | fields
    return {"spec": {"containers": [{key: value for key, value in container.items() if value}]} | (spec or {})}


def deployment(*flags, **fields):
    head = {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "chat"}}
    return head | {"spec": {"selector": {"matchLabels": LABELS}, "template": pod(*flags, **fields) | LABELLED}}


def in_a_shell(*script):
    return deployment(command=["bash", "-c"], args=list(script))


def service(target):
    return SERVICE | {
        "metadata": {"name": "chat"},
        "spec": {"selector": LABELS, "ports": [{"port": 80, "targetPort": target}]},
    }


def probe(**fields):
    return {"readinessProbe": {"httpGet": HEALTH["httpGet"] | fields}}


def group(size, *flags, each=8, workers=None):
    templates = {"leaderTemplate": pod(*flags, spec={"hostIPC": True}, **gpus(each))}
    templates["workerTemplate"] = workers or pod(command=["ray", "start", "--block"], args=None, **gpus(each))
    return {
        "apiVersion": "x/v1",
        "kind": "LeaderWorkerSet",
        "spec": {"leaderWorkerTemplate": {"size": size, **templates}},
    }


def shared_memory(**fields):
    return {"volumes": [{"name": "shm", "emptyDir": {"medium": "Memory", **fields}}]}


def llm_service(extra=None, spec=None, **fields):
    main = {"name": "main", "image": IMAGE, "securityContext": {"runAsNonRoot": False}} | gpus(1) | fields
    main["env"] = [{"name": "VLLM_ADDITIONAL_ARGS", "value": extra}] if extra else []
    whole = {"model": {"uri": f"hf://{MODEL}"}, "template": {"containers": [main]}} | (spec or {})
    return {"apiVersion": "x/v1", "kind": "LLMInferenceService", "metadata": {"name": "chat"}, "spec": whole}


def values(engine=None, **changes):
    model = {"name": "chat", "repository": "vllm/vllm-openai-rocm", "tag": "v0.35.0", "modelURL": MODEL}
    model |= {"requestGPU": 1, "requestGPUType": "amd.com/gpu", "vllmConfig": {"enablePrefixCaching": True}}
    model |= changes | {"vllmConfig": model["vllmConfig"] | changes.get("vllmConfig", {})}
    whole = {"runtimeClassName": "", "modelSpec": [model]} | (engine or {})
    return {"servingEngineSpec": {key: value for key, value in whole.items() if value is not None}}


CASES = {
    "sound": ([deployment("-sc", NGRAM)], ""),
    "flag and value in one item": ([deployment("--seed 1")], "error broken-command"),
    "a shell's quotes in an item": ([deployment("-sc", f"'{NGRAM}'")], "error mangled-value"),
    "$NAME without a shell": (
        [deployment("--seed=$SEED", env=[{"name": "SEED", "value": "1"}])],
        "error mangled-value",
    ),
    "$(NAME)": ([deployment("--seed=$(A)", env=[{"name": "A", "value": "1"}])], ""),
    "a name for envsubst": ([deployment("--seed=${A}")], ""),
    "too few GPUs": ([deployment("-tp", "2", spec={"hostIPC": True})], "error gpu-request"),
    "a bare number": ([deployment("--seed", 1)], "error mangled-value"),
    "a bare boolean": ([deployment(env=[{"name": "A", "value": True}])], "error mangled-value"),
    "a request without a limit": ([deployment(resources={"requests": {"amd.com/gpu": 1}})], "error gpu-request"),
    "too few for the local engines": ([deployment("-dp=16", "--data-parallel-size-local=2")], "error gpu-request"),
    "too many": ([deployment(**gpus(2))], "warning gpu-request"),
    "none": ([deployment(resources=None)], "warning gpu-request"),
    "claimed": ([deployment(resources=None, spec={"resourceClaims": [{"name": "gpus"}]})], ""),
    "NVIDIA's": ([deployment(**gpus(1, "nvidia.com/gpu"))], "error gpu-request"),
    "a patch": ([deployment("-tp", "2", image=None, resources=None, readinessProbe=None)], ""),
    "no /dev/shm": ([deployment("-tp", "2", **gpus(2))], "error shared-memory"),
    "/dev/shm": ([deployment("-tp", "2", spec=shared_memory(), **gpus(2), **SHARED_MEMORY)], ""),
    "a small one": (
        [deployment("-tp", "2", spec=shared_memory(sizeLimit="256Mi"), **gpus(2), **SHARED_MEMORY)],
        "warning shared-memory",
    ),
    "a Service named vllm": ([deployment(), SERVICE], "error service-links"),
    "a headless one": ([deployment(), SERVICE | {"spec": {"clusterIP": "None"}}], ""),
    "VLLM_PORT of its own": ([deployment(env=[{"name": "VLLM_PORT", "value": "29500"}]), SERVICE], ""),
    "liveness before the start": (
        [deployment(livenessProbe=HEALTH | {"initialDelaySeconds": 60})],
        "warning short-startup",
    ),
    "a probe that runs a script": ([deployment(livenessProbe={"exec": {"command": ["true"]}})], ""),
    "another port": ([deployment("--port=8080")], "error unreachable-server"),
    "a proxy's port": ([deployment("--port=8080", spec={"initContainers": [{"name": "proxy"}]})], ""),
    "variables out of sight": (
        [deployment(env=[{"name": "VLLM_ROCM_USE_AITER_MOE", "value": "1"}], envFrom=[{"secretRef": {"name": "a"}}])],
        "",
    ),
    "the same in sight": (
        [deployment(env=[{"name": "VLLM_ROCM_USE_AITER_MOE", "value": "1"}])],
        "warning aiter-is-off",
    ),
    "a group with Ray": ([group(2, "-tp", "8", "-pp", "2", RAY)], ""),
    "a group with nothing to join it": ([group(2, "-tp", "8", "-pp", "2")], "error gpu-count, error gpu-request"),
    "a group that is too small": ([group(2, "-tp", "8", "-pp", "2", RAY, each=4)], "error gpu-request"),
    "--nnodes from the group": ([group(2, "-tp", "16", "--nnodes=$(LWS_GROUP_SIZE)")], ""),
    "--nnodes against its size": ([group(3, "-tp", "16", "--nnodes=2")], "error gpu-request"),
    "a worker's own mistake": (
        [
            group(
                2,
                "-tp=16",
                "--nnodes=2",
                workers=pod("-tp=16", "--nnodes=2", "--seed=x", spec={"hostIPC": True}, **gpus(8)),
            )
        ],
        "error invalid-flag-value",
    ),
    "loopback": ([deployment("--host=127.0.0.1")], "error unreachable-server"),
    "a port's name that is not there": ([deployment(**probe(port="http"))], "error unreachable-server"),
    "one that is": ([deployment(**probe(port="http"), ports=[{"name": "http", "containerPort": 8000}])], ""),
    "a path that is not there": ([deployment(**probe(path="/healthz"))], "error unreachable-server"),
    "a path behind the key": ([deployment("--api-key=${KEY}", **probe(path="/v1/models"))], "error unreachable-server"),
    "the Service's port": ([deployment(), service(8000)], ""),
    "another than it": ([deployment(), service(8080)], "error unreachable-server"),
    "a patch with an image": ([deployment() | {"spec": {"template": pod("-tp=2", resources=None)}}], ""),
    "words after -c": ([in_a_shell("vllm", "serve", MODEL)], "error broken-command"),
    "flags after the script": ([in_a_shell(f"vllm serve {MODEL}", "--seed 1")], "error broken-command"),
    "the script's arguments": ([in_a_shell('vllm serve "$@"', "--", MODEL, "--seed=x")], "error invalid-flag-value"),
    "a command as one item": ([deployment(command=[f"vllm serve {MODEL}"], args=None)], "error broken-command"),
    "the pod's own address in a script": (
        [
            deployment(
                command=["sh", "-c", f'vllm serve {MODEL} --host "$(IP)" --master-addr $(IP)'],
                args=None,
                env=[{"name": "IP", "valueFrom": {"fieldRef": {}}}],
            )
        ],
        "",
    ),
    "KServe, escaped JSON": ([llm_service("-sc " + NGRAM.replace('"', '\\"').replace(" ", ""))], "error mangled-value"),
    "KServe, a template's value": ([llm_service("-tp {{ .Spec.Parallelism.Tensor }}")], ""),
    "KServe, another port": ([llm_service("--port 8080")], "error unreachable-server"),
    "KServe, engines on workers": ([llm_service(spec={"parallelism": {"data": 16, "dataLocal": 1}, "worker": {}})], ""),
    "chart, with Ray": (
        [
            values(
                requestGPU=2, raySpec={"headNode": {}}, vllmConfig={"tensorParallelSize": 2, "pipelineParallelSize": 2}
            )
        ],
        "",
    ),
    "chart, below another's values": ([{"stack": values(requestGPU=2)}], "warning gpu-request"),
    "chart, its variables": ([values({"configs": {"VLLM_ROCM_USE_AITR": "1"}})], "warning unknown-variable"),
    "chart, vllmConfig too high": ([values({"vllmConfig": {"maxModelLen": 8}})], "warning dropped-key"),
    "chart, extraArgs as text": ([values(vllmConfig={"extraArgs": "--seed 1"})], "error broken-command"),
    "false with underscores": ([{"model": MODEL, "enable_prefix_caching": False}], "warning dropped-key"),
    "KServe": ([llm_service(f"-sc '{NGRAM}'")], ""),
    "KServe, bare JSON in the variable": ([llm_service(f"-sc {NGRAM}")], "error mangled-value"),
    "KServe, bare JSON in args": ([llm_service(args=[f"--speculative-config={NGRAM}"])], "error mangled-value"),
    "KServe, a command of its own": ([llm_service(command=["vllm", "serve"], args=[MODEL, "-sc", NGRAM])], ""),
    "KServe, two lines": ([llm_service("--seed 1\n--max-num-seqs 8")], "error broken-command"),
    "KServe, continued lines": ([llm_service("--seed 1 \\\n  --max-num-seqs 8\n")], ""),
    "KServe, a template's braces": ([llm_service("--chat-template '{{ messages }}'")], "error mangled-value"),
    "KServe, an exec probe": ([llm_service(readinessProbe={"exec": {"command": ["true"]}})], "error platform-default"),
    "KServe, another name than main": ([llm_service(name="vllm")], "error platform-default, warning gpu-request"),
    "KServe, as root": ([llm_service(securityContext={})], "warning platform-default"),
    "KServe, parallelism": ([llm_service(spec={"parallelism": {"tensor": 2}})], "error gpu-request"),
    "KServe, over bases": ([llm_service(resources={}, securityContext={}, spec={"baseRefs": [{"name": "a"}]})], ""),
    "chart": ([values()], ""),
    "chart, a million": ([values(modelURL="a/b", vllmConfig={"maxModelLen": 1048576})], "error mangled-value"),
    "chart, just under": ([values(modelURL="a/b", vllmConfig={"maxModelLen": 999999})], ""),
    "chart, JSON as a mapping": (
        [values(vllmConfig={"extraArgs": ["-sc", {"method": "suffix"}]})],
        "error mangled-value",
    ),
    "chart, a key one level up": ([values(maxModelLen=4096)], "warning dropped-key"),
    "chart, stages without Ray": ([values(vllmConfig={"pipelineParallelSize": 2})], "warning dropped-key"),
    "chart, -tp in extraArgs": ([values(requestGPU=2, vllmConfig={"extraArgs": ["-tp", "2"]})], "error shared-memory"),
    "chart, tensorParallelSize": ([values(requestGPU=2, vllmConfig={"tensorParallelSize": 2})], ""),
    "chart, the default GPUs": ([values(requestGPUType=None)], "error gpu-request"),
    "chart, the default runtime class": ([values({"runtimeClassName": None})], "warning platform-default"),
    "chart, a second HF_HOME": ([values(env=[{"name": "HF_HOME", "value": "/a"}])], "warning platform-default"),
    "chart, a token": ([values(hf_token="hf_" + "a" * 30)], "error plain-secret"),
    "chart, a Secret": ([values(hf_token={"secretName": "hub", "secretKey": "token"})], ""),
}


@pytest.mark.parametrize("case", CASES)
def test_findings(case, rules):
    objects, expected = CASES[case]
    assert ", ".join(rules(yaml_text(objects))) == expected


def test_remedies_use_the_charts_own_keys(linted):
    (found,) = (
        one for one in linted(yaml_text([values(vllmConfig={"tensorParallelSize": 2})])) if one.severity == "error"
    )
    assert found.remedy == "Ask for 2 in requestGPU, or change vllmConfig.tensorParallelSize."


def test_helms_exponent_is_shown(linted):
    found = linted(yaml_text([values(modelURL="a/b", vllmConfig={"maxModelLen": 1048576})]))
    assert any("1.048576e+06" in one.message for one in found)


def test_a_server_counts_once_among_its_replica_sets_and_pods(rules):
    owned = {"apiVersion": "v1", "kind": "Pod", "metadata": {"ownerReferences": [{"name": "chat"}]}} | pod("--seed=x")
    assert (
        rules(yaml_text([deployment("--seed=x"), owned])) == rules(yaml_text([owned])) == ["error invalid-flag-value"]
    )


@pytest.mark.parametrize(
    ("text", "what"),
    [
        (yaml_text([deployment(command=["/start.sh"], args=None)]), "the command that the container vllm runs"),
        (yaml_text([deployment(envFrom=[{"configMapRef": {"name": "tuning"}}])]), "ConfigMap tuning"),
        (
            yaml_text([{"apiVersion": "x/v1", "kind": "RayService", "spec": pod()}]),
            "a kind of object that specrecipe does not read",
        ),
        ("apiVersion: v1\nkind: Pod\nspec:\n  {{- toYaml .Values.vllm | nindent 2 }}\n", "which is a template"),
    ],
)
def test_what_is_out_of_sight_is_named(text, what, linted):
    assert [one.rule for one in linted(text) if what in one.message] == ["not-checked"]


@pytest.mark.parametrize(
    "lines",
    [
        [f"vllm serve {MODEL} \\", "--seed 1"],
        [f"vllm serve {MODEL}", "# why", "--seed 1"],
        [f"vllm serve {MODEL}", "  -tp 1"],
        ["export A=1", f"vllm serve {MODEL}"],
    ],
)
def test_a_script_that_a_folded_block_breaks(lines, rules):
    text = "apiVersion: v1\nkind: Pod\nspec:\n containers:\n - command: [sh, -c]\n   args:\n   - >\n"
    assert rules(text + "".join(f"     {line}\n" for line in lines)) == ["error broken-command"]


def test_a_syntax_error_shows_no_secret(linted):
    (found,) = linted("apiVersion: v1\nenv:\n- name: HF_TOKEN\n  value: swordfish: 1\n")
    assert (found.rule, found.excerpt) == ("yaml-syntax", "")


def test_a_pasted_fence_is_named(rules):
    assert rules(f"```yaml\n{yaml_text([deployment()])}```") == ["error yaml-syntax"]
