# Qwen3.6-35B-A3B with its native MTP on 2 x MI300X.
# Figures: https://vllm.ai/blog/2026-08-23-speculative-decoding-amd-gpus
recipe: 1
extends: bases/qwen3.6-35b-a3b.yaml

speculation:
  method: mtp
  proposal_length: 6  # published speedup: 1.28x to 1.49x
  options:
    moe_backend: triton

smoke:
  expect:
    min_accepted_length: 3.3  # 25% under the lowest published, 4.51
