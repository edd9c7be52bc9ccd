# gemma-4-31B-it with DSpark on 2 x MI300X.
# Figures: https://vllm.ai/blog/2026-08-23-speculative-decoding-amd-gpus
recipe: 1
extends: bases/gemma4-31b.yaml

speculation:
  method: dspark
  drafter: RedHatAI/gemma-4-31B-it-speculator.dspark
  proposal_length: 7  # published speedup: 1.82x to 2.20x
  options:
    attention_backend: TRITON_ATTN

smoke:
  expect:
    min_accepted_length: 3.7  # 25% under the lowest published, 5.05
