"""A recipe's target and drafter: checked from their configs, and loaded when first needed."""

from collections.abc import Sequence
from functools import cached_property

import torch
from transformers import GenerationConfig, PreTrainedModel

from specrecipe.base.events import Note, OnEvent
from specrecipe.base.methods import DRAFT_MODEL
from specrecipe.distill.drafter import Drafter
from specrecipe.distill.generation import SAMPLING_DEFAULTS
from specrecipe.distill.heads.blueprint import Blueprint, blueprint_of
from specrecipe.distill.heads.checkpoint import HeadDrafter, check_buildable, read_tensors
from specrecipe.distill.heads.fresh import new_config, new_tensors
from specrecipe.distill.job import Job
from specrecipe.distill.models import check_head, check_pair, choose_device, load_model, read_config, serving_dtype
from specrecipe.distill.response import Response
from specrecipe.distill.rounding import round_to_nearest
from specrecipe.distill.sources import CheckpointFiles, config_of, fetch
from specrecipe.distill.standalone import StandaloneDrafter
from specrecipe.plan.models import ServedModel


class Pair:
    def __init__(self, job: Job, on_event: OnEvent) -> None:
        self._job, self._on_event, self._args = job, on_event, job.plan.args
        self.device = choose_device(job.device)
        self.drafter_name = job.original.name if job.original else f"a new {job.method} drafter"
        # The configs come first, so that a refusal does not wait for the target's weights to download.
        target_files = _files(job.plan.target, weights=False)
        target = read_config(target_files)
        self.dtype = serving_dtype(self._args.text("dtype"), target)
        self._text_config = target.get_text_config()
        self.vocabulary: int = self._text_config.vocab_size
        self.context: int | None = job.plan.stated_context or getattr(
            self._text_config, "max_position_embeddings", None
        )
        self.drafter_context: int | None = None
        self._blueprint: Blueprint | None = None
        if job.original and job.method is DRAFT_MODEL:
            drafter = read_config(_files(job.original, weights=False))
            check_pair(target, drafter)
            self.drafter_context = getattr(drafter, "max_position_embeddings", None)
        else:
            self._blueprint = self._head_blueprint(target_files)
        self.drafter_source = _files(job.original) if job.original else None
        if self._blueprint:
            check_buildable(self._blueprint, self.drafter_source)
        self.target_source = _files(job.plan.target)

    @cached_property
    def target(self) -> PreTrainedModel:
        self._on_event(Note(f"Loading {self.target_source.name} on {self.device}."))
        # Most processors compute in 16 bits far more slowly than in 32.
        dtype = torch.float32 if self.device.type == "cpu" else self.dtype
        target = load_model(self.target_source, self.device, dtype)
        target.generation_config = self._as_deployed(target.generation_config)
        return target

    def drafter(self, training: Sequence[Response]) -> Drafter:
        """Load the drafter, rounded to the served dtype. A new one takes its vocabulary from the training responses."""
        source, blueprint = self.drafter_source, self._blueprint
        if source:
            self._on_event(Note(f"Loading {source.name} on {self.device}."))
        drafter: Drafter
        if blueprint:
            seed = self._job.settings.seed
            tensors = read_tensors(source) if source else new_tensors(blueprint, self.target, training, seed)
            drafter = HeadDrafter(blueprint, tensors, self.target, source)
        else:
            assert source
            drafter = StandaloneDrafter(load_model(source, self.device, torch.float32), source)
        round_to_nearest(drafter.weights, self.dtype)
        return drafter

    def _head_blueprint(self, target_files: CheckpointFiles) -> Blueprint:
        job, target = self._job, self._text_config
        if job.original:
            config = config_of(_files(job.original, weights=False))
        else:
            assert job.settings.new_drafter
            config = new_config(job.settings.new_drafter, config_of(target_files), job.proposal_length)
        blueprint = blueprint_of(config, job.method, self.drafter_name, target.num_hidden_layers)
        check_head(target, blueprint)
        return blueprint

    def _as_deployed(self, own: GenerationConfig) -> GenerationConfig:
        """Only what vLLM takes from a generation_config.json, with the recipe's flags over it."""
        sampling = {} if self._args.text("generation-config") == "vllm" else own.to_diff_dict()
        sampling |= self._args.mapping("override-generation-config")
        deployed = GenerationConfig(eos_token_id=own.eos_token_id, do_sample=True)  # type: ignore[no-untyped-call]
        for name in SAMPLING_DEFAULTS.keys() & sampling.keys():
            setattr(deployed, name, sampling[name])
        return deployed


def _files(model: ServedModel, *, weights: bool = True) -> CheckpointFiles:
    return fetch(model.name, model.revision, model.folder, weights=weights)
