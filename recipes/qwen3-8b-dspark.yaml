# Qwen3-8B with DSpark on 1 x MI300X.
# Figures: https://vllm.ai/blog/2026-08-23-speculative-decoding-amd-gpus
recipe: 1
extends: bases/qwen3-8b.yaml

speculation:
  method: dspark
  drafter: deepseek-ai/dspark_qwen3_8b_block7
  proposal_length: 7  # published speedup: 1.15x to 1.63x

smoke:
  expect:
    min_accepted_length: 4.4  # 25% under the lowest published, 5.87
