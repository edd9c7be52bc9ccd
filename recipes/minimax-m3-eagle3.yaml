# MiniMax-M3-MXFP8 with EAGLE-3 on 8 x MI355X.
# Figures: https://vllm.ai/blog/2026-08-23-speculative-decoding-amd-gpus
recipe: 1
extends: bases/minimax-m3.yaml

speculation:
  method: eagle3
  drafter: Inferact/MiniMax-M3-EAGLE3
  proposal_length: 4  # published speedup: 1.82x to 2.09x
  options:
    attention_backend: TRITON_ATTN

smoke:
  expect:
    min_accepted_length: 3.0  # 25% under the lowest published, 4.01
