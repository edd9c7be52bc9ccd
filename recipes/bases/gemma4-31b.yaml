recipe: 1
base: true
extends: gemma4.yaml

target:
  model: google/gemma-4-31B-it
