recipe: 1
extends: bases/common.yaml

target: {model: google/gemma-4-26B-A4B-it, max_model_len: 32K}
speculation:
  method: mtp
  drafter: google/gemma-4-26B-A4B-it-assistant
  proposal_length: 5
hardware: {tensor_parallel: 2}
vllm:
  args: {language-model-only: true}
smoke:
  expect: {min_accepted_length: 2.0}
