recipe: 1
base: true
extends: service.yaml

target:
  model: moonshotai/Kimi-K2.5

hardware:
  gpu: MI300X
  tensor_parallel: 4

vllm:
  args:
    trust-remote-code: true  # its config names code in the repository
    language-model-only: true
    reasoning-parser: kimi_k2
    tool-call-parser: kimi_k2
    enable-auto-tool-choice: true
  env:
    VLLM_ROCM_USE_AITER: 1
    VLLM_ROCM_QUICK_REDUCE_QUANTIZATION: INT4
