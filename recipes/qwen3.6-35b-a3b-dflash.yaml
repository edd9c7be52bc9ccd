# Qwen3.6-35B-A3B with DFlash on 2 x MI300X.
# Figures: https://vllm.ai/blog/2026-08-23-speculative-decoding-amd-gpus
recipe: 1
extends: bases/qwen3.6-35b-a3b.yaml

speculation:
  method: dflash
  drafter: z-lab/Qwen3.6-35B-A3B-DFlash
  proposal_length: 7  # published speedup: 1.84x to 2.06x

smoke:
  expect:
    min_accepted_length: 3.9  # 25% under the lowest published, 5.22
