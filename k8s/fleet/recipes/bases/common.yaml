# What every recipe shares.
recipe: 1
base: true

hardware: {gpu: MI300X}
vllm:
  version: 0.35.0
kubernetes:
  gate: true
smoke:
  workload: chat
  concurrency: [1, 16]
