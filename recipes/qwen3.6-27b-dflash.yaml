# Qwen3.6-27B with DFlash on 2 x MI300X.
# Figures: https://vllm.ai/blog/2026-08-23-speculative-decoding-amd-gpus
recipe: 1
extends: bases/qwen3.6-27b.yaml

speculation:
  method: dflash
  drafter: z-lab/Qwen3.6-27B-DFlash
  proposal_length: 7  # published speedup: 1.40x to 1.54x

smoke:
  expect:
    min_accepted_length: 3.8  # 25% under the lowest published, 5.19
