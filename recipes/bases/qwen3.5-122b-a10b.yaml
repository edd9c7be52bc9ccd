recipe: 1
base: true
extends: qwen-hybrid.yaml

target:
  model: Qwen/Qwen3.5-122B-A10B

hardware:
  tensor_parallel: 4
