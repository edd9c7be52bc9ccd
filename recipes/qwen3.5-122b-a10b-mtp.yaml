# Qwen3.5-122B-A10B with its native MTP on 4 x MI300X.
# Figures: https://vllm.ai/blog/2026-08-23-speculative-decoding-amd-gpus
recipe: 1
extends: bases/qwen3.5-122b-a10b.yaml

speculation:
  method: mtp
  proposal_length: 7  # published speedup: 1.85x to 2.20x

smoke:
  expect:
    min_accepted_length: 4.3  # 25% under the lowest published, 5.85
