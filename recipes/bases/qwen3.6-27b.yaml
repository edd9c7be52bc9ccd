recipe: 1
base: true
extends: qwen-hybrid.yaml

target:
  model: Qwen/Qwen3.6-27B
