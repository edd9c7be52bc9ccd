recipe: 1
base: true
extends: service.yaml

target:
  model: MiniMaxAI/MiniMax-M3-MXFP8

hardware:
  gpu: MI355X
  tensor_parallel: 8

vllm:
  args:
    language-model-only: true
    block-size: 128
    attention-backend: TRITON_ATTN
    attention-config: {indexer_kv_dtype: fp8}
    linear-backend: emulation
    reasoning-parser: minimax_m3
    tool-call-parser: minimax_m3
    enable-auto-tool-choice: true
  env:
    VLLM_ROCM_USE_AITER: 1
    VLLM_ROCM_USE_AITER_FUSION_SHARED_EXPERTS: 1
    VLLM_ROCM_QUICK_REDUCE_QUANTIZATION: INT4
    VLLM_USE_BREAKABLE_CUDAGRAPH: 0
