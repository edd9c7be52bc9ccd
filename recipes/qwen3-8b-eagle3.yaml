# Qwen3-8B with EAGLE-3 on 1 x MI300X.
# It was about as fast as no speculation, and slower on MATH500: prefer qwen3-8b-dspark.
# Figures: https://vllm.ai/blog/2026-08-23-speculative-decoding-amd-gpus
recipe: 1
extends: bases/qwen3-8b.yaml

speculation:
  method: eagle3
  drafter: RedHatAI/Qwen3-8B-Thinking-speculator.eagle3
  proposal_length: 5  # published speedup: 0.83x to 1.18x

smoke:
  expect:
    min_accepted_length: 2.6  # 25% under the lowest published, 3.59
