recipe: 1
base: true
extends: service.yaml

target:
  model: Qwen/Qwen3-8B
  max_model_len: 4096  # as in the published measurements; the model takes up to 40960

hardware:
  gpu: MI300X
