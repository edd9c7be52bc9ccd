"""A head as a drafter: loaded from a checkpoint's tensors, and written back under the same names."""

import re
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor
from transformers import PreTrainedModel

from specrecipe.base.errors import SpecrecipeError
from specrecipe.base.methods import DFLASH, DSPARK, EAGLE3
from specrecipe.distill.heads.blueprint import Blueprint
from specrecipe.distill.heads.dflash import DFlash, DSpark
from specrecipe.distill.heads.eagle3 import Eagle3
from specrecipe.distill.heads.head import HeadNetwork, HeadProposer, Lexicon
from specrecipe.distill.response import Response
from specrecipe.distill.sources import MASK_EMBEDDING, CheckpointFiles, first_line, write_companions
from specrecipe.distill.vocabulary import Vocabulary

EMBEDDING, OUTPUT, OFFSETS, KEPT_TOKENS = "embed_tokens.weight", "lm_head.weight", "d2t", "t2d"
_NETWORKS: dict[str, type[HeadNetwork]] = {DFLASH.name: DFlash, DSPARK.name: DSpark, EAGLE3.name: Eagle3}
# vLLM accepts these too. They draft nothing, and are written back as they came.
_CARRIED = re.compile(rf"{EMBEDDING}|{OUTPUT}|{OFFSETS}|{KEPT_TOKENS}|confidence_head\..*|input_norm\.weight")
_WHOLE_CHECKPOINT = "Name a whole checkpoint whose config.json belongs to its weights, or download it again."


class HeadDrafter:
    def __init__(
        self, blueprint: Blueprint, tensors: dict[str, Tensor], target: PreTrainedModel, source: CheckpointFiles | None
    ) -> None:
        """`source` is where the tensors came from, and None for a new drafter."""
        self._source, self._names = source, {_own_name(name): name for name in tensors}
        own = {_own_name(name): tensor for name, tensor in tensors.items()}
        self.weights, self.taps = network_of(blueprint), blueprint.taps
        self.weights.load_state_dict({name: own.pop(name) for name in self.weights.state_dict()})
        self.weights.to(target.device)
        self._carried = own
        self._lexicon = _lexicon(blueprint, own, target)
        self.vocabulary = self._lexicon.vocabulary

    def read(self, response: Response, states: Tensor) -> HeadProposer:
        return HeadProposer(self.weights, self._lexicon, response, states)

    def save(self, folder: Path, dtype: torch.dtype) -> None:
        trained = {name: tensor.to("cpu", dtype) for name, tensor in self.weights.state_dict().items()}
        tensors = {self._names[name]: tensor.contiguous() for name, tensor in (trained | self._carried).items()}
        save_file(tensors, folder / "model.safetensors", metadata={"format": "pt"})
        write_companions(self._source, self.weights.blueprint.config, str(dtype), folder)


def network_of(blueprint: Blueprint) -> HeadNetwork:
    return _NETWORKS[blueprint.method.name](blueprint)


def check_buildable(blueprint: Blueprint, source: CheckpointFiles | None) -> None:
    """For use before any response is written, since writing them takes long."""
    try:
        with torch.device("meta"):
            network = network_of(blueprint)
    # transformers validates a config with errors of its own.
    except Exception as error:
        message = f"Cannot build the drafter from its config: {' '.join(str(error).split())}"
        raise SpecrecipeError(message, _WHOLE_CHECKPOINT) from error
    if source:
        tensors = {_own_name(name): tensor for name, tensor in read_tensors(source).items()}
        _check_shapes(network, tensors, source.name)
        _check_values(network, tensors, source.name)


def read_tensors(source: CheckpointFiles) -> dict[str, Tensor]:
    if (source.folder / MASK_EMBEDDING).exists():
        raise SpecrecipeError(
            f"The drafter {source.name} cannot be trained: it keeps a pickled {MASK_EMBEDDING} beside its weights.",
            "Train it with the tool that made it.",
        )
    if not (files := sorted(source.folder.glob("*.safetensors"))):
        raise SpecrecipeError(
            f"The drafter {source.name} has no safetensors weights, and distill does not open pickled ones.",
            "Convert its weights to model.safetensors in a local folder, and name that folder as the drafter.",
        )
    try:
        return {name: tensor for file in files for name, tensor in load_file(file).items()}
    except (OSError, SafetensorError) as error:
        raise SpecrecipeError(f"Cannot load {source.name}: {first_line(error)}", _WHOLE_CHECKPOINT) from error


def _own_name(name: str) -> str:
    """The original EAGLE-3 calls its one layer midlayer."""
    return re.sub(r"^midlayer\.", "layers.0.", name)


def _check_shapes(network: HeadNetwork, tensors: dict[str, Tensor], name: str) -> None:
    config, kept = network.config, network.blueprint.draft_vocabulary
    required = {key: tuple(tensor.shape) for key, tensor in network.state_dict().items()}
    optional = {OUTPUT: (kept, config.hidden_size), EMBEDDING: (config.vocab_size, config.hidden_size)}
    if kept < config.vocab_size:
        required |= {OFFSETS: (kept,), OUTPUT: optional[OUTPUT]}
    if network.blueprint.target_width != config.hidden_size:
        required |= optional
    if missing := sorted(required.keys() - tensors.keys()):
        raise SpecrecipeError(f"{name} lacks {len(missing)} weights, such as {missing[0]}.", _WHOLE_CHECKPOINT)
    for key, tensor in tensors.items():
        if key not in required and not _CARRIED.fullmatch(key):
            raise SpecrecipeError(f"{name} has the weight {key}, which its config does not explain.", _WHOLE_CHECKPOINT)
        if (shape := (optional | required).get(key, tensor.shape)) != tensor.shape:
            raise SpecrecipeError(
                f"{name} has {key} in the shape {tuple(tensor.shape)}, and its config needs {shape}.", _WHOLE_CHECKPOINT
            )


def _check_values(network: HeadNetwork, tensors: dict[str, Tensor], name: str) -> None:
    for key in network.state_dict():
        if not tensors[key].is_floating_point() or not tensors[key].float().isfinite().all():
            raise SpecrecipeError(f"{name} has integers, NaN or infinity in {key}.", _WHOLE_CHECKPOINT)
    kept, words = network.blueprint.draft_vocabulary, network.config.vocab_size
    if kept < words and torch.isin(torch.arange(words), _kept_tokens(tensors)).sum() < kept:
        raise SpecrecipeError(
            f"{name} does not map its vocabulary to distinct tokens of the target.", _WHOLE_CHECKPOINT
        )


def _kept_tokens(tensors: dict[str, Tensor]) -> Tensor:
    return torch.arange(len(tensors[OFFSETS])) + tensors[OFFSETS].long()


def _lexicon(blueprint: Blueprint, tensors: dict[str, Tensor], target: PreTrainedModel) -> Lexicon:
    """What the checkpoint lacks comes from the target, as bare weights: vLLM does not apply Gemma's scale either."""

    def table(name: str, targets: torch.nn.Module) -> Tensor:
        shared = targets.get_parameter("weight").detach()
        return tensors[name].to(shared) if name in tensors else shared

    embedding = table(EMBEDDING, target.get_input_embeddings())
    output = table(OUTPUT, target.get_output_embeddings())  # type: ignore[no-untyped-call]
    if blueprint.draft_vocabulary == len(embedding):
        return Lexicon(embedding, output, Vocabulary())
    return Lexicon(embedding, output, Vocabulary(_kept_tokens(tensors).to(target.device)))
