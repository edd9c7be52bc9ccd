# Qwen3-8B with DFlash on 1 x MI300X.
# Figures: https://vllm.ai/blog/2026-08-23-speculative-decoding-amd-gpus
recipe: 1
extends: bases/qwen3-8b.yaml

speculation:
  method: dflash
  drafter: z-lab/Qwen3-8B-DFlash-b16
  proposal_length: 7  # published speedup: 1.07x to 1.27x

smoke:
  expect:
    min_accepted_length: 3.6  # 25% under the lowest published, 4.84
