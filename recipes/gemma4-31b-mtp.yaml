# gemma-4-31B-it with Gemma 4 MTP on 2 x MI300X.
# Figures: https://vllm.ai/blog/2026-08-23-speculative-decoding-amd-gpus
recipe: 1
extends: bases/gemma4-31b.yaml

speculation:
  method: mtp
  drafter: google/gemma-4-31B-it-assistant
  proposal_length: 4  # published speedup: 1.97x to 2.20x

smoke:
  expect:
    min_accepted_length: 3.3  # 25% under the lowest published, 4.40
