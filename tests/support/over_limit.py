"""Inputs past each stated limit, for the tests and for the benchmark that times their refusal."""


def _alias_bomb():
    levels = [f"a{level}: &a{level} [{', '.join([f'*a{level - 1}'] * 9)}]" for level in range(1, 12)]
    return "\n".join(["a0: &a0 [x]", *levels])


def _nested_by_aliases():
    return "\n".join(["a0: &a0 [x]", *(f"a{level}: &a{level} [*a{level - 1}]" for level in range(1, 2000))])


# Each case is a folder's files. The first is the one to read.
RECIPES = {
    "size": lambda: {"r.yaml": "recipe: 1\n" + "# padding\n" * 500_000},
    "brackets": lambda: {"r.yaml": "recipe: " + "[" * 100_000},
    "braces": lambda: {"r.yaml": "recipe: " + "{a: " * 100_000},
    "dashes": lambda: {"r.yaml": "recipe:\n" + "- " * 100_000},
    "values": lambda: {"r.yaml": "recipe: [" + "1," * 400_000 + "]"},
    "alias count": lambda: {"r.yaml": _alias_bomb()},
    "alias depth": lambda: {"r.yaml": _nested_by_aliases()},
    "alias text": lambda: {"r.yaml": f"a: &a {'x' * 500_000}\nb: [{'*a, ' * 10_000}]"},
    "extends": lambda: {f"r{level}.yaml": f"recipe: 1\nextends: r{level + 1}.yaml" for level in range(30)},
}
COMMANDS = {
    "size": lambda: {"c.sh": "vllm serve a/b " + "--x " * 500_000},
    "words": lambda: {"c.sh": "vllm serve a/b " + "x " * 400_000},
    "variables": lambda: {"c.sh": "A=xxxxxxxx\n" + "A=$A$A\n" * 100 + "vllm serve $A"},
    "defaults": lambda: {"c.sh": "A='x x'\n" + 'A="${B:-$A} $A"\n' * 100 + "vllm serve $A"},
    "shells": lambda: {"c.sh": "docker run image " * 2000 + "vllm serve a/b"},
    "manifest": lambda: {"c.yaml": "apiVersion: " + "[" * 100_000},
    "dots": lambda: {"c.sh": "vllm serve a/b --compilation-config" + ".a" * 100_000 + " 1"},
}
_POD = "apiVersion: v1\nkind: Pod\nspec:\n  containers:\n"
_DOUBLED = "".join(f"    - {{name: A{step + 1}, value: $(A{step})$(A{step})}}\n" for step in range(100))
_LARGE_MAP = f"apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: a}}\ndata: {{A: {'x' * 500_000}}}\n---\n"
_SERVICE = "  s{}: {{image: vllm/vllm-openai-rocm, command: a/b}}\n"
_LLM_SERVICE = "apiVersion: v1\nkind: LLMInferenceService\nspec:\n template:\n  containers:\n  - name: main\n"
DEPLOYMENTS = {
    "servers in a script": lambda: {"c.sh": "vllm serve a/b\n" * 5000},
    "servers in a pod": lambda: {"c.yaml": _POD + "  - {image: vllm/vllm-openai-rocm, args: [a/b]}\n" * 3000},
    "servers in Compose": lambda: {"c.yaml": "services:\n" + "".join(map(_SERVICE.format, range(3000)))},
    "servers in values": lambda: {"c.yaml": "servingEngineSpec:\n modelSpec:\n" + " - modelURL: a/b\n" * 5000},
    "documents": lambda: {"c.yaml": "apiVersion: v1\nkind: Service\n---\n" * 30_000},
    "aliases in Compose": lambda: {"c.yaml": "services: {}\n" + _alias_bomb()},
    "nested values": lambda: {"c.yaml": "servingEngineSpec: " + "[" * 100_000},
    "nested config": lambda: {"c.yaml": "speculative-config: " + "{a: " * 100_000},
    "a pod's variables": lambda: {"c.yaml": _POD + "  - env:\n    - {name: A0, value: x}\n" + _DOUBLED},
    "a ConfigMap": lambda: {
        "c.yaml": _LARGE_MAP + _POD + "  - envFrom: [{configMapRef: {name: a}}]\n    args: [" + "$(A), " * 5000 + "]"
    },
    "words in Compose": lambda: {"c.yaml": "services:\n  a:\n    image: vllm\n    command: a/b " + "-x " * 300_000},
    "words for KServe": lambda: {"c.yaml": _LLM_SERVICE + "    args: [" + "-x " * 300_000 + "]"},
    "a script in a pod": lambda: {"c.yaml": _POD + "  - command: [sh, -c, vllm serve a/b " + "x " * 400_000 + "]"},
}


def write_case(files, folder):
    for name, text in files.items():
        (folder / name).write_text(text)
    return folder / next(iter(files))
