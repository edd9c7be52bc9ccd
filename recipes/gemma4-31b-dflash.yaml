# gemma-4-31B-it with DFlash on 2 x MI300X.
# Figures: https://vllm.ai/blog/2026-08-23-speculative-decoding-amd-gpus
recipe: 1
extends: bases/gemma4-31b.yaml

speculation:
  method: dflash
  drafter: z-lab/gemma-4-31B-it-DFlash
  proposal_length: 7  # published speedup: 1.95x to 2.34x
  options:
    attention_backend: TRITON_ATTN

smoke:
  expect:
    min_accepted_length: 4.1  # 25% under the lowest published, 5.54
