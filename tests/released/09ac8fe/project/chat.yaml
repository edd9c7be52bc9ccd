# Its flags are spelt in each of the ways that the release took.
recipe: 1
target: {model: org/target, max_model_len: 4096}
speculation: {method: eagle3, drafter: org/drafter, proposal_length: 2}
hardware: {gpu: MI300X}
vllm:
  version: 0.35.0
  args:
    enforce-eager: yes
    kv-cache-memory: 8G
    no-enable-prefix-caching: true
    disable-log-stats: false
    max_num_seqs: 8
    compilation-config: '{"mode": 0}'
    attention-config.backend: TRITON_ATTN
    default-chat-template-kwargs: {think_token: <think>}
  env: {TZ: UTC}
smoke:
  workload: prompts.jsonl
  requests: 4
  max_tokens: 12
  concurrency: [2]
  skip: [long-prompt, known-answers]
tune: {proposal_lengths: 2-3}
