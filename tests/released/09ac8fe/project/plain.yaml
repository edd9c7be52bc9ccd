recipe: 1
target: {model: org/target, max_model_len: 4096}
speculation: {method: ngram, proposal_length: 2}
hardware: {gpu: MI300X}
vllm:
  version: 0.35.0
  args: {enforce-eager: true}
kubernetes:
  namespace: inference
  secrets: {hub_token: hub-token}
  volumes: {models: {claim: models, path: /models}}
  placement: {tolerations: [{key: dedicated}]}
  network_policy: {allow: [{namespace: gateway}]}
smoke: {workload: math, requests: 4, max_tokens: 12, concurrency: [2], skip: [long-prompt, known-answers]}
tune: {proposal_lengths: 2}
