# Gemma 4 26B-A4B on two MI300X, with its assistant model as the drafter.
#
#   specrecipe lint recipes/gemma4-mtp.yaml
#   specrecipe render recipes/gemma4-mtp.yaml
#   specrecipe smoke recipes/gemma4-mtp.yaml --url http://127.0.0.1:8000
#
# AMD and Embedded LLM measured the figures on GSM8K, MATH500 and HumanEval:
# https://vllm.ai/blog/2026-08-23-speculative-decoding-amd-gpus
recipe: 1
extends: bases/gemma4-26b.yaml  # google/gemma-4-26B-A4B-it, its parsers, the GPUs and a tokens/s floor

speculation:
  method: mtp  # `none` turns off speculation, and its checks and alerts
  drafter: google/gemma-4-26B-A4B-it-assistant  # shares the target's KV cache
  proposal_length: 5  # published speedup: 2.59x to 2.83x

smoke:
  expect:
    min_accepted_length: 3.6  # 25% under the lowest published, 4.81
