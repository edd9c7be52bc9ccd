recipe: 1
base: true
extends: service.yaml

hardware:
  gpu: MI300X
  tensor_parallel: 2

vllm:
  args:
    max-num-batched-tokens: 32768
