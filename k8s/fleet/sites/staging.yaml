# One server for each recipe, which is down while it restarts. To try a new vLLM here first, set vllm.version.
recipe: 1
base: true

kubernetes:
  namespace: staging
  secrets: {hub_token: hub-token}
