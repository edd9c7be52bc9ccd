import pytest

SERVE = "vllm serve Qwen/Qwen3-8B"
NGRAM = """'{"method":"ngram","num_speculative_tokens":3}'"""
RUN = "docker run --device /dev/kfd"
IMAGE = "vllm/vllm-openai-rocm:v0.35.0"
BROKEN, MANGLED = ["error broken-command"], ["error mangled-value"]

CASES = {
    "sound": (f"{SERVE} -sc {NGRAM}", []),
    "space after a backslash": (f"{SERVE} \\ \n  --seed 1", BROKEN),
    "comment between continued lines": (f"{SERVE} \\\n  # why\n  --seed 1", BROKEN),
    "value after a switch": (f"{SERVE} --enable-prefix-caching true", BROKEN),
    "value joined to a switch": (f"{SERVE} --enable-prefix-caching=true", BROKEN),
    "model named twice": (f"{SERVE} --model Qwen/Qwen3-8B", BROKEN),
    "flag without its value": (f"{SERVE} --seed", BROKEN),
    "vllm serve twice": (f"{RUN} {IMAGE} {SERVE}", BROKEN),
    "another entrypoint": (f"{RUN} --entrypoint '' {IMAGE} {SERVE}", []),
    "JSON without quotes": (f'{SERVE} -sc {{"method":"ngram"}}', MANGLED),
    "quotes in a variable": (f"""A="-sc '{{\\"method\\":\\"suffix\\"}}'"\n{SERVE} $A""", MANGLED),
    "variable in single quotes": (f"""K=3\n{SERVE} -sc '{{"method":"ngram","num_speculative_tokens":$K}}'""", MANGLED),
    "variable in double quotes": (
        f'''K=3\n{SERVE} -sc "{{\\"method\\":\\"ngram\\",\\"num_speculative_tokens\\":$K}}"''',
        [],
    ),
    "unset variable in JSON": (f'''{SERVE} -sc "{{\\"method\\":\\"ngram\\",\\"num_speculative_tokens\\":$K}}"''', []),
    "a mistake beside it": (
        f'''{SERVE} -sc "{{\\"method\\":\\"ngram\\",\\"num_speculative_tokens\\":$K,\\"lookup\\":1}}"''',
        ["error unknown-option"],
    ),
    "removed flags": (
        f"{SERVE} --speculative-model [ngram] --num-speculative-tokens 3",
        ["error unknown-flag"] * 2 + ["warning missing-key"],
    ),
    "method in capitals": (f"{SERVE} -sc {NGRAM.replace('ngram', 'Ngram')}", ["error unknown-method"]),
    "no length": (f"""{SERVE} -sc '{{"method":"ngram"}}'""", ["error missing-key"]),
    "suffix has a default length": (f"""{SERVE} -sc '{{"method":"suffix"}}'""", []),
    "key from the environment": (f'{SERVE} --api-key "$KEY"', []),
    "unset layout": (f"#SBATCH --gres=gpu:8\n{SERVE} -tp $GPUS", []),
    "flags out of sight": (f"{SERVE} --max-model-len 900000 $MORE", ["warning context-too-long"]),
    "which cannot cure this": (f"{SERVE} --max-num-seqz 9 $MORE", ["error unknown-flag"]),
    "folder that is not beside the file": ("vllm serve ./models/chat", []),
    "too few visible": (f"HIP_VISIBLE_DEVICES=0 {SERVE} -tp 2", ["error gpu-request"]),
    "idle GPUs": (f"#SBATCH --gres=gpu:8\n{SERVE} -tp 2", ["warning gpu-request"]),
    "GPUs that two servers share": (f"#SBATCH --gres=gpu:4\n{SERVE} -tp 2 &\n{SERVE} -tp 2 --port 8001", []),
    "more than a node": (f"{SERVE} -tp 16", ["error gpu-count"]),
    "with Ray": (f"{SERVE} -tp 16 --distributed-executor-backend ray", []),
    "with ranks elsewhere": (f"{SERVE} -dp 16 --data-parallel-size-local 8", []),
    "default shared memory": (f"{RUN} {IMAGE} Qwen/Qwen3-8B -tp 2", ["error shared-memory"]),
    "little shared memory": (f"{RUN} --shm-size 512m {IMAGE} Qwen/Qwen3-8B -tp 2", ["warning shared-memory"]),
    "options out of sight": (f"docker run $OPTIONS {IMAGE} Qwen/Qwen3-8B -tp 2", []),
    "NVIDIA's option": (f"docker run --gpus all {IMAGE} Qwen/Qwen3-8B", ["error gpu-request"]),
    "NVIDIA's image": (f"{RUN} vllm/vllm-openai:v0.35.0 Qwen/Qwen3-8B", ["error image-mismatch"]),
    "a server for NVIDIA": ("docker run --gpus all vllm/vllm-openai:v0.35.0 Qwen/Qwen3-8B -tp 3", []),
    "Ray on a job's nodes": (f"#SBATCH -N 2 --gpus-per-node=8\n{SERVE} -tp 8 -pp 2", []),
    "a server on each node": (f"#SBATCH -N 2 --gpus-per-node=8\nsrun {SERVE} -tp 8", []),
    "an unknown flag with an unknown value": (f"{SERVE} --max-num-seqz $MOST", ["error unknown-flag"]),
    "a value that the caller must give": (f'TP="${{TP:-}}"\n{SERVE} -tp "$TP"', []),
    "an argument's default": (f'{SERVE} -tp "${{1:-3}}"', ["error head-split"]),
    "a default under a condition": (f'if [ -z "$TP" ]; then TP=3; fi\n{SERVE} -tp $TP', ["error head-split"]),
    "one value of two": (f"TP=2\nif big; then TP=3; fi\n{SERVE} -tp $TP", ["warning head-split"]),
    "the value of its own branch": (f"TP=2\nif big; then TP=3; {SERVE} -tp $TP; fi", ["error head-split"]),
    "a value that changes before the call": (f"TP=3\nrun() {{ {SERVE} -tp $TP; }}\nTP=2\nrun", ["warning head-split"]),
    "an interpreter in a variable": (
        '"$PYTHON" -m vllm.entrypoints.openai.api_server --seed x',
        ["error invalid-flag-value"],
    ),
    "an image file": (f"apptainer exec --rocm vllm.sif {SERVE}", []),
}


@pytest.mark.parametrize("case", CASES)
def test_findings(case, rules):
    text, expected = CASES[case]
    assert sorted(set(rules(text, "start.sh"))) == sorted(set(expected))


@pytest.mark.parametrize(
    ("text", "what"),
    [
        ("vllm serve $MODEL", "the model, which is $MODEL"),
        (f"{SERVE} -sc $SPEC", "--speculative-config, which is $SPEC"),
        (f"{SERVE} $MORE", "the flags that $MORE stands for"),
        (f"{SERVE} --config /etc/absent.yaml", "the flags in this --config file"),
        (f"A=()\n[ -n x ] && A+=(--seed 1)\nB=${{A[@]}}\n{SERVE} $B", "the other values that A may have"),
        (f". site.env\n{SERVE}", "the variables that this file sets"),
        (f"ssh node '{SERVE}'", "hands to another program"),
        (f"{RUN} $IMAGE {SERVE}", "the image"),
        ("docker run --gpus all vllm/vllm-openai:v0.35.0 Qwen/Qwen3-8B", "for NVIDIA GPUs"),
    ],
)
def test_what_is_out_of_sight_is_named(text, what, linted):
    assert [one.rule for one in linted(text, "start.sh") if what in one.message] == ["not-checked"]


def test_each_server_of_a_script_is_checked(linted):
    found = linted(f"{SERVE} -tp 3 &\n{SERVE} &\n{SERVE} -tp 5", "start.sh")
    assert [one.line for one in found if one.rule == "head-split"] == [1, 3]


def test_without_a_gpu_only_what_holds_on_all_is_a_finding(linted):
    def found(text, **options):
        return {(one.rule, "Pass --gpu." in one.remedy) for one in linted(text, "start.sh", **options)}

    depends = "vllm serve openai/gpt-oss-120b"
    assert ("emulated-quantization", False) in found(depends)
    assert ("emulated-quantization", False) not in found(depends, gpu=None)
    assert ("not-checked", True) in found(depends, gpu=None)
    assert found(f"{SERVE} -tp 3", gpu=None) == {("head-split", False)}


def test_without_a_release_the_latest_is_named(linted):
    (note,) = linted(SERVE, "start.sh", vllm_version=None)
    assert "--vllm-version" in note.remedy
    assert linted(f"{RUN} {IMAGE} Qwen/Qwen3-8B", "start.sh", vllm_version=None) == []


def test_no_finding_shows_a_secret(linted):
    found = linted(
        f"A=swordfish-0123456789\n{SERVE} --api-key $A --seed x\n{SERVE} '--api-key' 'hunter2-0123' -tp 3", "a.sh"
    )
    assert [one.rule for one in found].count("plain-secret") == 2
    assert "swordfish" not in str(found)
    assert "hunter2" not in str(found)


@pytest.mark.parametrize(("local", "expected"), [(2, []), (8, ["error gpu-request"])])
def test_the_local_engines_must_fit_one_node(rules, local, expected):
    assert rules(f"{SERVE} -tp 4 -dp 16 --data-parallel-size-local {local}", "serve.sh") == expected
