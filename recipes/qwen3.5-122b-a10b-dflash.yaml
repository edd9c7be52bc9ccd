# Qwen3.5-122B-A10B with DFlash on 4 x MI300X.
# Figures: https://vllm.ai/blog/2026-08-23-speculative-decoding-amd-gpus
recipe: 1
extends: bases/qwen3.5-122b-a10b.yaml

speculation:
  method: dflash
  drafter: z-lab/Qwen3.5-122B-A10B-DFlash
  proposal_length: 7  # published speedup: 1.58x to 1.78x

smoke:
  expect:
    min_accepted_length: 3.1  # 25% under the lowest published, 4.19
