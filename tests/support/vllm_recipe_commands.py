"""The AMD speculative commands of vLLM's recipes, lint's errors on them, and what shows each error true."""

import re
from functools import cache

from scripts.vllm_recipes.commands import speculative_commands
from scripts.vllm_recipes.pages import placements, read_pages
from specrecipe.lint import lint_loaded
from specrecipe.recipe import load_recipe
from specrecipe.recipe.gpus import GPUS_PER_NODE
from tests.lab.vllm import Case
from tests.lab.vllm.recipes import recipes_folder
from tests.support.checkpoints import DENSE, write_checkpoint

# The pages tell their reader to set these.
_PLACEHOLDERS = {"$HEAD_IP": "127.0.0.1", "$DFLASH_DIR": "/models/dflash"}
_UNKNOWN_NAME = re.compile(r"has no (?:flag|key|attention backend) ([\w-]+)")
_HEAD_SPLIT = re.compile(r"The (\d+) attention heads of \S+ cannot be split evenly across (\d+) GPUs")


@cache
def every_command():
    """Once for each GPU that it is given for."""
    built = (
        one for page in read_pages(recipes_folder()) for at in placements(page) for one in speculative_commands(at)
    )
    return list({(str(command), command.placement.gpu): _filled_in(command) for command in built}.values())


def _filled_in(command):
    def fill(word):
        return re.sub(r"\$\w+", lambda match: _PLACEHOLDERS[match[0]], word)

    return command._replace(flags={flag: list(map(fill, words)) for flag, words in command.flags.items()})


def parser_refusal(lab, words, env, empty_folder):
    """Past the parser, vLLM stops at the empty folder that stands for the model."""
    words = [str(empty_folder), *words[1:]]
    if "--chat-template" in words:  # a path in the image, which vLLM checks for
        words[words.index("--chat-template") + 1] = "{{ messages }}"
    verdict = lab.judge({"case": Case(words, env)})["case"]
    return None if verdict.stage == "config" and str(empty_folder) in verdict.error else verdict.error


def disagreements(commands, cli, lab, folder):
    """The commands that do not import, the errors that nothing shows true, and the refusals that lint misses."""
    (empty := folder / "empty").mkdir()
    for command in commands:
        imported = cli("import", "--gpu", command.placement.gpu.name, stdin=str(command))
        if imported.exit_code:
            yield command.label, imported.stderr
            continue
        (path := folder / "imported.yaml").write_text(imported.stdout)
        errors = [finding for finding in lint_loaded(load_recipe(path)) if finding.severity == "error"]
        yield from ((command.label, one.message) for one in errors if not _is_shown_true(one, command, lab, folder))
        if not errors and (refusal := parser_refusal(lab, command.words, command.env, empty)):
            yield command.label, f"Lint passes what vLLM refuses: {refusal}"


def _is_shown_true(error, command, lab, folder):
    if match := _UNKNOWN_NAME.search(error.message):
        holders = [
            word for flag, words in command.flags.items() for word in (flag, *words) if match[1] in f"{flag} {words}"
        ]
        return match[1] in _refusal(lab, folder, DENSE, holders)
    if match := _HEAD_SPLIT.search(error.message):
        heads, gpus = map(int, match.groups())
        layout = [word for flag in ("--tensor-parallel-size", "--nnodes") for word in (flag, *command.flags[flag])]
        said = _refusal(lab, folder, DENSE | {"num_attention_heads": heads, "hidden_size": 64 * heads}, layout)
        return f"attention heads ({heads}) must be divisible by tensor parallel size ({gpus})" in said
    if error.message.startswith("FLASH_ATTN has no kernels"):
        return '"FLASH_ATTN"' in str(command) and _flash_attention_stops_on_rocm(lab)
    if error.rule == "gpu-count":
        return "--nnodes" not in command.flags and _gpus_on_its_node(command.flags) > GPUS_PER_NODE
    if error.message.startswith("Qwen3_5MoeForConditionalGeneration cannot pass"):
        return _qwen_keeps_its_states_on_one_stage(lab)
    return False


def _gpus_on_its_node(flags):
    engines = flags.get("--data-parallel-size-local") or flags.get("--data-parallel-size", [1])
    return int(engines[0]) * int(flags.get("--tensor-parallel-size", [1])[0])


def _refusal(lab, folder, config, words):
    write_checkpoint(folder / "stand-in", config)
    return lab.judge({"case": [folder / "stand-in", *words]})["case"].error or ""


def _source(lab, module):
    """For what vLLM refuses only after loading the weights."""
    return (lab.source / f"{module}.py").read_text()


def _flash_attention_stops_on_rocm(lab):
    chooser, backend = (_source(lab, f"v1/attention/backends/{name}") for name in ("fa_utils", "flash_attn"))
    return (
        re.search(r"def get_flash_attn_version\(.{,300}is_rocm\(\):\s+#[^\n]*\s+return None", chooser, re.S)
        and "self.vllm_flash_attn_version = get_flash_attn_version(" in backend
        and "assert self.vllm_flash_attn_version is not None" in backend
    )


def _qwen_keeps_its_states_on_one_stage(lab):
    switch, runner = "supports_aux_hidden_states_over_pp", _source(lab, "v1/worker/gpu/spec_decode/eagle/eagle3_utils")
    base, *decoders = (_source(lab, f"model_executor/models/{one}") for one in ("interfaces", "qwen3_next", "qwen3_5"))
    return (
        f"not decoder.{switch}:\n        raise ValueError" in runner
        and f"{switch}: ClassVar[bool] = False" in base
        and not any(switch in decoder for decoder in decoders)
    )
