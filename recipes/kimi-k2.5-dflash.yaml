# Kimi-K2.5 with DFlash on 4 x MI300X.
# Figures: https://vllm.ai/blog/2026-08-23-speculative-decoding-amd-gpus
recipe: 1
extends: bases/kimi-k2.5.yaml

speculation:
  method: dflash
  drafter: z-lab/Kimi-K2.5-DFlash
  proposal_length: 7  # published speedup: 2.37x to 2.68x

smoke:
  expect:
    min_accepted_length: 3.6  # 25% under the lowest published, 4.80
