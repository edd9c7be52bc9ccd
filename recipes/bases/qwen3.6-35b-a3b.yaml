recipe: 1
base: true
extends: qwen-hybrid.yaml

target:
  model: Qwen/Qwen3.6-35B-A3B

vllm:
  args:
    max-num-batched-tokens: 16384
    mm-encoder-tp-mode: data
    reasoning-parser: qwen3
    tool-call-parser: qwen3_xml
    enable-auto-tool-choice: true
  env:
    VLLM_ROCM_USE_AITER: 1
