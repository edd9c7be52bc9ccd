"""A recipe's target and drafter: checked from their configs, and loaded when first needed."""

from functools import cached_property

import torch
from transformers import GenerationConfig, PreTrainedModel

from specrecipe.base.events import Note, OnEvent
from specrecipe.distill.generation import SAMPLING_DEFAULTS
from specrecipe.distill.job import Job
from specrecipe.distill.models import check_pair, choose_device, load_model, read_config, serving_dtype
from specrecipe.distill.rounding import round_to_nearest
from specrecipe.distill.sources import fetch


class Pair:
    def __init__(self, job: Job, on_event: OnEvent) -> None:
        plan = job.plan
        self._on_event = on_event
        self._args = plan.args
        self.device = choose_device(job.device)
        self.target_source, self.drafter_source = (fetch(one.name, one.revision, one.folder) for one in plan.models)
        target, drafter = read_config(self.target_source), read_config(self.drafter_source)
        check_pair(target, drafter)
        self.dtype = serving_dtype(self._args.text("dtype"), target)
        self.vocabulary: int = drafter.vocab_size
        self.context: int | None = plan.stated_context or getattr(
            target.get_text_config(), "max_position_embeddings", None
        )
        self.drafter_context: int | None = getattr(drafter, "max_position_embeddings", None)

    @cached_property
    def target(self) -> PreTrainedModel:
        self._on_event(Note(f"Loading {self.target_source.name} on {self.device}."))
        # Most processors compute in 16 bits far more slowly than in 32.
        dtype = torch.float32 if self.device.type == "cpu" else self.dtype
        target = load_model(self.target_source, self.device, dtype)
        target.generation_config = self._as_deployed(target.generation_config)
        return target

    @cached_property
    def drafter(self) -> PreTrainedModel:
        self._on_event(Note(f"Loading {self.drafter_source.name} on {self.device}."))
        drafter = load_model(self.drafter_source, self.device, torch.float32)
        round_to_nearest(drafter, self.dtype)
        return drafter

    def _as_deployed(self, own: GenerationConfig) -> GenerationConfig:
        """Only what vLLM takes from a generation_config.json, with the recipe's flags over it."""
        sampling = {} if self._args.text("generation-config") == "vllm" else own.to_diff_dict()
        sampling |= self._args.mapping("override-generation-config")
        deployed = GenerationConfig(eos_token_id=own.eos_token_id, do_sample=True)  # type: ignore[no-untyped-call]
        for name in SAMPLING_DEFAULTS.keys() & sampling.keys():
            setattr(deployed, name, sampling[name])
        return deployed
