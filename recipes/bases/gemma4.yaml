recipe: 1
base: true
extends: service.yaml

target:
  max_model_len: 32768

hardware:
  gpu: MI300X
  tensor_parallel: 2

vllm:
  args:
    language-model-only: true
    max-num-batched-tokens: 16384
    reasoning-parser: gemma4
    tool-call-parser: gemma4
    enable-auto-tool-choice: true
    chat-template: /app/vllm/examples/tool_chat_template_gemma4.jinja  # in the official ROCm image
