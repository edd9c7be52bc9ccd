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


def write_case(files, folder):
    for name, text in files.items():
        (folder / name).write_text(text)
    return folder / next(iter(files))
