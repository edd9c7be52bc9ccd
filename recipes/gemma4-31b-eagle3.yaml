# gemma-4-31B-it with EAGLE-3 on 2 x MI300X.
# Figures: https://vllm.ai/blog/2026-08-23-speculative-decoding-amd-gpus
recipe: 1
extends: bases/gemma4-31b.yaml

speculation:
  method: eagle3
  drafter: RedHatAI/gemma-4-31B-it-speculator.eagle3
  proposal_length: 5  # published speedup: 1.79x to 2.12x

smoke:
  expect:
    min_accepted_length: 2.9  # 25% under the lowest published, 3.97
