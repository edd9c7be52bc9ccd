# Kimi-K2.5 with EAGLE-3 on 4 x MI300X.
# Figures: https://vllm.ai/blog/2026-08-23-speculative-decoding-amd-gpus
recipe: 1
extends: bases/kimi-k2.5.yaml

speculation:
  method: eagle3
  drafter: lightseekorg/kimi-k2.5-eagle3-mla
  proposal_length: 4  # published speedup: 2.16x to 2.33x

smoke:
  expect:
    min_accepted_length: 2.8  # 25% under the lowest published, 3.79
