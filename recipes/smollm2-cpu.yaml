# For trying things out without a GPU: SmolLM2 360M drafted by its 135M sibling, on a CPU.
#
#   specrecipe smoke recipes/smollm2-cpu.yaml --launch local
#
# It tests behaviour and acceptance, not speed, so the load is tiny and the floors are low.
recipe: 1

target:
  model: HuggingFaceTB/SmolLM2-360M-Instruct
  max_model_len: 512

speculation:
  method: draft_model
  drafter: HuggingFaceTB/SmolLM2-135M-Instruct
  proposal_length: 3

hardware:
  gpu: cpu

vllm:
  version: 0.35.0
  args:
    dtype: float32  # so that greedy output is the same with and without speculation
    enforce-eager: true
    max-num-seqs: 4
    max-num-batched-tokens: 512
    kv-cache-memory-bytes: 300000000

kubernetes:
  gate: true

smoke:
  workload: math
  requests: 4
  max_tokens: 12
  concurrency: [2]
  long_prompt_tokens: 128
  skip: [known-answers]  # twelve tokens leave no room for an answer
  expect:
    min_accepted_length: 1.3
    min_tokens_per_second: 0.05  # a service objective that only a stalled server misses

tune:
  proposal_lengths: 1-4
  max_launches: 2
