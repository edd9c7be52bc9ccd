# gemma-4-26B-A4B-it with EAGLE-3 on 2 x MI300X.
# Figures: https://vllm.ai/blog/2026-08-23-speculative-decoding-amd-gpus
recipe: 1
extends: bases/gemma4-26b.yaml

speculation:
  method: eagle3
  drafter: RedHatAI/gemma-4-26B-A4B-it-speculator.eagle3
  proposal_length: 4  # published speedup: 2.16x to 2.27x

smoke:
  expect:
    min_accepted_length: 2.3  # 25% under the lowest published, 3.07
