recipe: 1
base: true
extends: gemma4.yaml

target:
  model: google/gemma-4-26B-A4B-it
