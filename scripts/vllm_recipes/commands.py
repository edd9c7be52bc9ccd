"""The `vllm serve` commands that a page gives, layered as vLLM's recipe site layers them."""

import json
import re
import shlex
from collections.abc import Iterator
from typing import NamedTuple

from scripts.vllm_recipes.pages import SINGLE_NODE_TP, SPECULATION, Data, Placement, for_gpu, part
from specrecipe.recipe.gpus import GPUS_PER_NODE

Flags = dict[str, list[str]]  # the words after each flag

_FLAG = re.compile(r"--?[A-Za-z]")


class Command(NamedTuple):
    placement: Placement
    label: str
    flags: Flags
    env: dict[str, str]

    @property
    def words(self) -> list[str]:
        """Those after `vllm serve`."""
        return [self.placement.checkpoint, *(word for flag, values in self.flags.items() for word in (flag, *values))]

    def __str__(self) -> str:
        variables = [f"{name}={shlex.quote(value)}" for name, value in self.env.items()]
        return " ".join([*variables, "vllm serve", shlex.join(self.words)])


def speculative_commands(placement: Placement) -> Iterator[Command]:
    """One for each strategy and mode, and one for each point of a tuned preset. Of several nodes, the first's."""
    for strategy in placement.strategies():
        modes = placement.modes(SPECULATION, strategy)
        yield from (command(placement, strategy, mode) for mode in modes)
        for name, preset in placement.presets(strategy).items():
            chosen = part(preset, "select", "features").get(SPECULATION, True)
            if mode := next((mode for mode in modes if chosen in (True, mode)), None):
                for point_name, point in (part(preset, "points") or {"": {}}).items():
                    tuned = command(placement, strategy, mode, [preset, point])
                    yield tuned._replace(label=f"{tuned.label} {name} {point_name}".strip())


def command(placement: Placement, strategy: str, mode: str | None, tuning: list[Data] | None = None) -> Command:
    """Without a `mode`, speculation is off. `tuning` is a preset and its point; by default, the page's default one."""
    if tuning is None:
        tuning = [preset for preset in placement.presets(strategy).values() if preset.get("default")]
    features = _features(placement, strategy, tuning)
    speculation = [placement.modes(SPECULATION, strategy)[mode]] if mode else []
    flags: Flags = {}
    env: dict[str, str] = {}
    for layer in (*_layers(placement, strategy, tuning), *tuning, *features, *speculation):
        for key in ("base_args", "extra_args", "vllm_args", "args"):
            flags |= flags_of(layer.get(key) or [])
        for key in ("base_env", "env", "extra_env"):
            env |= {name: str(value) for name, value in part(layer, key).items()}
    if strategy.endswith("_dpa_tp"):
        flags.pop("--enable-expert-parallel", None)
    for layer in tuning:
        _edit(flags, layer)
    label = f"{placement.checkpoint} {placement.variant_name} {placement.gpu.name} {strategy} {mode}"
    return Command(placement, label, flags, env)


def _layers(placement: Placement, strategy: str, tuning: list[Data]) -> list[Data]:
    """A strategy's own AMD settings replace the page's and the variant's."""
    page, variant, exact = placement.page, placement.variant, placement.gpu.name.lower()
    own = part(page, "strategy_overrides", strategy)
    for_amd = part(own, "hardware_overrides", "amd")
    return [
        page["model"],
        variant,
        {"args": _layout(placement, strategy, tuning)},
        own,
        *([for_amd] if for_amd else [part(one, "hardware_overrides", "amd") for one in (page, variant)]),
        part(variant, "hardware_overrides", exact),
        part(own, "hardware_overrides", exact),
    ]


def _layout(placement: Placement, strategy: str, tuning: list[Data]) -> list[str]:
    nodes, kind = placement.nodes_for(strategy), strategy.partition("_node_")[2]
    gpus = nodes * GPUS_PER_NODE
    if strategy == SINGLE_NODE_TP:
        sources = (*reversed(tuning), placement.variant, part(placement.page, "strategy_overrides", strategy))
        declared = next(filter(None, (for_gpu(source.get("tp"), placement.gpu) for source in sources)), None)
        gpus = min(declared, gpus) if declared else 1 if placement.gpus_needed == 1 else gpus
    if kind == "tp_pp":
        words = ["--tensor-parallel-size", GPUS_PER_NODE, "--pipeline-parallel-size", nodes]
    else:
        words = ["--data-parallel-size" if kind in ("dep", "dpa_tp") else "--tensor-parallel-size", gpus]
    if kind in ("tep", "dep"):
        words += ["--enable-expert-parallel"]
    if nodes > 1 and kind == "dep":
        words += ["--data-parallel-size-local", GPUS_PER_NODE, "--data-parallel-address", "$HEAD_IP"]
    elif nodes > 1:
        words += ["--nnodes", nodes, "--node-rank", 0, "--master-addr", "$HEAD_IP"]
    return list(map(str, words))


def _features(placement: Placement, strategy: str, tuning: list[Data]) -> Iterator[Data]:
    choices: Data = dict.fromkeys(placement.default_features(), True)
    for layer in tuning:
        choices |= part(layer, "select", "features")
    for name, choice in choices.items():
        if choice and name != SPECULATION and (modes := placement.modes(name, strategy)):
            yield modes.get(choice) or next(iter(modes.values()))


def flags_of(words: list[object]) -> Flags:
    flags: Flags = {}
    values: list[str] = []
    for word in map(str, words):
        if _FLAG.match(word):
            flag, equals, attached = word.partition("=")
            values = flags[flag] = [attached] if equals else []
        else:
            values.append(word)
    return flags


def _edit(flags: Flags, tuning: Data) -> None:
    for flag in tuning.get("remove_args", ()):
        flags.pop(flag, None)
    for flag, changes in part(tuning, "json_args").items():
        if flag in flags or flag not in ("--speculative-config", "--kv-transfer-config"):
            flags[flag] = [json.dumps(_merged(json.loads(flags[flag][0]) if flag in flags else {}, changes))]


def _merged(data: Data, changes: Data) -> Data:
    merged = data | {
        key: _merged(part(data, key), value) if isinstance(value, dict) else value for key, value in changes.items()
    }
    return {key: value for key, value in merged.items() if value is not None}
