recipe: 1
extends: bases/common.yaml

target: {model: Qwen/Qwen3-8B, max_model_len: 32K}
speculation:
  method: dflash
  drafter: z-lab/Qwen3-8B-DFlash-b16
  proposal_length: 7
smoke:
  workload: code
  expect: {min_accepted_length: 2.0}
