# Qwen3.6-27B with its native MTP on 2 x MI300X.
# Figures: https://vllm.ai/blog/2026-08-23-speculative-decoding-amd-gpus
recipe: 1
extends: bases/qwen3.6-27b.yaml

speculation:
  method: mtp
  proposal_length: 5  # published speedup: 1.60x to 1.78x

smoke:
  expect:
    min_accepted_length: 3.2  # 25% under the lowest published, 4.36
