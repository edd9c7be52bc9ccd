# DeepSeek-R1 with its own MTP head on two nodes of 8 x MI300X: tensor parallel inside a node,
# pipeline parallel between them. It renders a LeaderWorkerSet in place of a Deployment.
#
# The FP8 weights would fit one such node. A second node halves each GPU's share of the weights
# and of every token's KV cache, which leaves room for many long conversations at once.
# For two whole copies behind one server, write `data_parallel: 2` instead of `pipeline_parallel: 2`.
recipe: 1
extends: bases/service.yaml

target:
  model: deepseek-ai/DeepSeek-R1
  max_model_len: 128K

speculation:
  method: mtp
  proposal_length: 1  # the head was trained for one token

hardware:
  gpu: MI300X
  tensor_parallel: 8
  pipeline_parallel: 2
  nodes: 2

vllm:
  args:
    reasoning-parser: deepseek_r1
  env:
    VLLM_ROCM_USE_AITER: 1

kubernetes:
  startup_timeout: 10800  # without a cache claim, each node downloads about 690 GB

smoke:
  expect:
    min_accepted_length: 1.4  # an objective, not a measurement: two drafts in five accepted
