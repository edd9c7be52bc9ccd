# Settings that the catalogue's recipes share.
recipe: 1
base: true

vllm:
  version: 0.35.0

kubernetes:
  gate: true  # a pod takes no traffic until it has passed a short smoke test

smoke:
  workload: math
  concurrency: [1, 16]
  request: {temperature: 0}
  expect:
    # A modest service objective, not a measurement: 20 tokens/s for a lone user and 10 for each
    # of 16. It catches a stalled server. Raise it once you have measured your own.
    min_tokens_per_second: {1: 20, 16: 160}
