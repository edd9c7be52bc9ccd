# gemma-4-26B-A4B-it with DFlash on 2 x MI300X.
# Figures: https://vllm.ai/blog/2026-08-23-speculative-decoding-amd-gpus
recipe: 1
extends: bases/gemma4-26b.yaml

speculation:
  method: dflash
  drafter: z-lab/gemma-4-26B-A4B-it-DFlash
  proposal_length: 7  # published speedup: 2.70x to 2.87x
  options:
    attention_backend: TRITON_ATTN

smoke:
  expect:
    min_accepted_length: 3.6  # 25% under the lowest published, 4.90
