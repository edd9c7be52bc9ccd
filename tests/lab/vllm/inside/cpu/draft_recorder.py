"""With `--worker-extension-cls draft_recorder.Recorder`, vLLM writes each proposal to a file in its working folder."""

import json
from pathlib import Path

import torch
from vllm.model_executor.models.qwen3_dflash import DFlashQwen3Model
from vllm.v1.worker.gpu.model_runner import GPUModelRunner


class Recorder:
    """vLLM imports an extension in its worker, which is all that is needed."""


def load_and_record(runner, *arguments, load=GPUModelRunner.load_model, **keywords):
    load(runner, *arguments, **keywords)
    propose = runner.speculator.propose

    def recording(*given, **named):
        drafts = propose(*given, **named)
        with Path("proposals.jsonl").open("a") as file:
            print(json.dumps(drafts[0].tolist()), file=file)
        return drafts

    runner.speculator.propose = recording


GPUModelRunner.load_model = load_and_record
# The GPU kernel gives each layer's context keys their own norm. The CPU kernel uses the first layer's for all.
DFlashQwen3Model._normalize_context_k = lambda model, keys: torch.stack(
    [layer.self_attn.k_norm(own) for layer, own in zip(model.layers, keys, strict=True)]
)
