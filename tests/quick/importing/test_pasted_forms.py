from itertools import count

import pytest
import yaml

SERVE = "vllm serve example/target"
MTP = """--speculative-config '{"method": "mtp", "num_speculative_tokens": 2}'"""
EXPECTED = {
    "recipe": 1,
    "target": {"model": "example/target"},
    "speculation": {"method": "mtp", "proposal_length": 2},
    "hardware": {"gpu": "MI300X", "tensor_parallel": 2},
    "vllm": {"version": "0.35.0"},
}
DEPLOYMENT = """\
apiVersion: apps/v1
kind: Deployment
metadata: {name: chat, namespace: serving}
spec:
  replicas: 2
  template:
    spec:
      hostIPC: true
      nodeSelector: {amd.com/gpu.device-id: 75a3}
      imagePullSecrets: [{name: registry}]
      tolerations: [{key: dedicated, value: llm}]
      volumes: [{name: weights, persistentVolumeClaim: {claimName: models}}]
      containers:
        - {name: proxy, image: envoy, args: [--config, envoy.yaml]}
        - name: server
          image: vllm/vllm-openai-rocm:v0.34.0
          START
          volumeMounts: [{name: weights, mountPath: /models, readOnly: true}]
          env:
            - {name: K, value: "2"}
            - {name: HF_TOKEN, valueFrom: {secretKeyRef: {name: hub, key: read}}}
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
---
apiVersion: v1
kind: Service
metadata: {name: chat}
"""


@pytest.fixture
def imported(cli):
    def run(text):
        result = cli("import", "--gpu", "mi300x", stdin=text)
        assert result.exit_code == 0, result.stderr
        return yaml.safe_load(result.stdout), result.stderr

    return run


@pytest.mark.parametrize(
    "text",
    [
        f"{SERVE} --tensor-parallel-size 2 {MTP}",
        f"$ {SERVE} \\\n  -tp 2 \\  \n  # a comment\n  {MTP} > server.log 2>&1 &",
        f"{SERVE} `# it's small` \\\n  `#--enforce-eager` \\\n  -tp 2 `# two GPUs` {MTP}",
        f'A=`echo a # b`\nB="$(echo "a # b")"\n{SERVE} -tp 2 {MTP}',
        f"python3 - <<'EOF'\nfrom vllm import envs\nfor k in [\"a\"]:\n    print(k)\nEOF\n{SERVE} -tp 2 {MTP}",
        f"```bash\n{SERVE} -tp=2 \\ # two GPUs\n  {MTP}\n```",
        f"{SERVE} --tensor_parallel_size=2 {MTP}".replace("\n", "\r\n").encode("utf-16"),
        f"{SERVE} -tp 2 --speculative-config.method mtp --speculative_config.num_speculative_tokens=2",
        f"{SERVE} -tp 2 -sc.method mtp --spec-tokens 2",
        f"{SERVE} -tp 2 --spec-method deepseek_mtp --spec-tokens 2",
        f"{SERVE} --tensor-parallel 2 {MTP.replace('mtp', 'qwen3_next_mtp')}",
        f'TP=2; K=2\nARGS=(\n -tp "$TP" # GPUs\n)\nARGS+=(--spec-method ${{M:-mtp}})\n'
        f'{SERVE} "${{ARGS[@]}}" --spec-tokens $K',
        f'K=2 TP="-tp 2"\nexec {SERVE} $TP -sc "{{\\"method\\": \\"mtp\\", \\"num-speculative-tokens\\": $K}}" "$@"',
        f"python3 -m vllm.entrypoints.openai.api_server --model example/target -tp 2 {MTP} --port $PORT",
        f"nohup /opt/bin/{SERVE} -tp 2 {MTP} | tee log",
        f"docker run -it --rm -p 8000:8000 --ipc=host vllm/vllm-openai-rocm:v0.35.0 example/target -tp 2 {MTP}",
        f"sudo docker run --gpus all vllm/vllm-openai:v0.35.0 --model example/target -tp 2 {MTP}",
        f"podman run --entrypoint sh vllm/vllm-openai-rocm:v0.35.0 -lc '{SERVE} -tp 2 -sc.method=mtp --spec-tokens 2'",
        "model: example/target\ntensor_parallel_size: 2\nspeculative-config: {method: mtp, num_speculative_tokens: 2}",
        "---\nmodel: example/target\ntensor-parallel-size: '2'\n"
        """speculative_config: '{"method": "mtp"}'\nspec-tokens: 2""",
    ],
    ids=count(),
)
def test_each_form_gives_the_same_recipe(text, imported):
    assert imported(text)[0] == EXPECTED


def test_only_variables_that_reach_vllm_are_imported(imported):
    recipe, notes = imported(f"export A=1 B='x y'\nC=2\nD=3; export D\ncd /srv\nE=\"$B\" env F='$G' {SERVE}")
    assert recipe["vllm"]["env"] == {"A": 1, "B": "x y", "D": 3, "E": "x y", "F": "$G"}
    assert "not exported and so never reach vLLM: C." in notes
    assert "cd (line 4)" in notes


def test_arguments_keep_their_meaning(imported):
    flags = (
        "-O3 --no-enable-prefix-caching --enforce-eager --seed -1 --served-model-name a b --plugin-flag x "
        """-cc.pass_config.fuse=true -cc.custom_ops+ a,b --hf-overrides '{"a": null}' --gpu-memory-utilization 0.90"""
    )
    assert imported(f"{SERVE} {flags}")[0]["vllm"]["args"] == {
        "optimization-level": 3,
        "enable-prefix-caching": False,
        "enforce-eager": True,
        "seed": "-1",
        "served-model-name": ["a", "b"],
        "plugin-flag": "x",
        "compilation-config": {"pass_config": {"fuse": True}, "custom_ops": ["a", "b"]},
        "hf-overrides": '{"a": null}',
        "gpu-memory-utilization": "0.90",
    }


@pytest.mark.parametrize(
    ("drafter", "method"),
    [
        ("google/gemma-4-31B-it-assistant", "mtp"),
        ("google/gemma-4-E2B-it-assistant", "mtp"),
        ("example/EAGLE3-chat", "eagle3"),
        ("example/chat-DFlash", "dflash"),
        ("example/small", "draft_model"),
        ("[ngram]", "ngram"),
    ],
)
def test_a_missing_method_is_inferred(drafter, method, imported):
    recipe, _ = imported(f"{SERVE} --speculative-model {drafter} --num-speculative-tokens 3")
    assert recipe["speculation"]["method"] == method


def test_the_command_line_wins_over_its_config_file(cli, tmp_path):
    (tmp_path / "vllm.yaml").write_text("max-num-seqs: 8\nseed: 1\nenable_prefix_caching: off", encoding="utf-16")
    (tmp_path / "start.sh").write_text(f"{SERVE} --config vllm.yaml --seed 2")
    recipe = yaml.safe_load(cli("import", tmp_path / "start.sh", "--gpu", "MI300X").stdout)
    assert recipe["vllm"]["args"] == {"max-num-seqs": 8, "seed": 2, "enable-prefix-caching": False}


@pytest.mark.parametrize(
    "start",
    [
        "args: [/models/chat, --spec-method, mtp, --spec-tokens, $(K), --host, $(POD_IP)]",
        "command: [sh, -c]\n          args: ['vllm serve /models/chat --spec-method mtp --spec-tokens $K']",
    ],
)
def test_a_deployment_brings_its_cluster_settings(start, imported):
    recipe, notes = imported(DEPLOYMENT.replace("START", start))
    patch = recipe["kubernetes"].pop("pod_patch")["spec"]
    assert (patch["hostIPC"], [each["name"] for each in patch["containers"]]) == (True, ["vllm", "proxy"])
    assert [each["name"] for each in patch["containers"][0]["env"]] == ["POD_IP"]
    assert recipe == {
        "recipe": 1,
        "name": "chat",
        "target": {"model": "/models/chat"},
        "speculation": {"method": "mtp", "proposal_length": 2},
        "hardware": {"gpu": "MI355X"},
        "vllm": {"version": "0.34.0", "env": {"K": 2}},
        "kubernetes": {
            "namespace": "serving",
            "replicas": 2,
            "rollout": "surge",
            "secrets": {"hub_token": {"name": "hub", "key": "read"}, "image_pull": ["registry"]},
            "placement": {
                "node_selector": {"amd.com/gpu.device-id": "75a3"},
                "tolerations": [{"key": "dedicated", "value": "llm"}],
            },
            "volumes": {"weights": {"claim": "models", "path": "/models", "read_only": True}},
        },
    }
    assert "not imported: Service chat" in notes


def test_a_secret_becomes_a_reference_and_is_never_printed(cli):
    text = f"hf auth login --token s3cr3t\nHF_TOKEN=s3cr3t AWS_SECRET_ACCESS_KEY=s3cr3t {SERVE} --api-key s3cr3t"
    result = cli("import", "--gpu", "MI300X", stdin=text)
    assert set(yaml.safe_load(result.stdout)["kubernetes"]["secrets"]) == {"api_key", "hub_token"}
    assert "Left out AWS_SECRET_ACCESS_KEY" in result.stderr
    assert "s3cr3t" not in result.stdout + result.stderr


def test_nothing_is_executed_and_what_is_unresolved_is_named(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("MODEL", "example/from-the-environment")
    monkeypatch.chdir(tmp_path)
    result = cli(
        "import", "--gpu", "MI300X", stdin='touch a\nvllm serve $MODEL -tp "${TP}" --seed $(touch b) --dtype <type>'
    )
    assert (result.exit_code, result.stdout) == (1, "")
    assert "$MODEL, $TP, $(touch b), <type>" in result.stderr
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("ls -l", "Nothing in the input starts vLLM"),
        ("vllm serve --enforce-eager", "No model is named"),
        (f"{SERVE} --max-model-len", "has no value"),
        (f"{SERVE} --seed 1 2", "after --seed belongs to no flag"),
        (f"{SERVE} -sc {{method:mtp}}", "not a JSON object"),
        (f"{SERVE} --chat-template 'open", "input:1: A quote opens"),
        (f"{SERVE}\n{SERVE}", "2 times, on the lines 1, 2"),
        (f"{SERVE} {MTP} --spec-tokens 3", "--spec-tokens repeats"),
        (f"{SERVE} --spec-model example/eagle3", "no num_speculative_tokens"),
        (f"{SERVE} -tp two", "tensor_parallel must be a whole number"),
        (f"{SERVE} --config absent.yaml", "does not hold the flags in this --config file"),
        (f"{SERVE}\n  --seed 1", "input:2: This line starts with a flag"),
    ],
)
def test_a_refusal_names_its_cause(text, says, cli):
    result = cli("import", "--gpu", "MI300X", stdin=text)
    assert (result.exit_code, result.stdout) == (1, "")
    assert says in result.stderr


@pytest.mark.parametrize("options", [[], ["--gpu", "H100"], ["--gpu", "MI300X", "--vllm-version", "latest"]])
def test_a_missing_or_wrong_option_is_wrong_usage(options, cli):
    assert cli("import", *options, stdin=SERVE).exit_code == 2
