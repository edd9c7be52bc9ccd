# An example site file: what one cluster adds to every recipe. Keep the lines that apply to yours.
#
#   specrecipe render recipes/gemma4-mtp.yaml --site k8s/site.yaml --out deploy
#
# docs/reference/keys.md describes each key.
base: true

kubernetes:
  namespace: inference
  replicas: 2
  rollout: surge  # needs one server's GPUs to spare
  labels:
    team: ml-platform
    release: prometheus  # what this cluster's Prometheus selects monitors and rules by

  image_mirror: registry.example.com/docker-hub
  secrets:
    image_pull: registry-login
    api_key: {name: vllm-api-key, key: token}

  # No hub access: the checkpoints that `render --as mirror` lists lie on a volume, as a hub cache.
  offline: true
  volumes:
    checkpoints: {claim: checkpoints, path: /checkpoints}
  cache: {claim: kernel-cache}

  placement:
    node_selector: {example.com/pool: inference}
    tolerations:
      - {key: dedicated, value: inference, effect: NoSchedule}
  resources: {cpu: 16, memory: 256Gi}
  security:
    profile: restricted
    groups: [44, 992]  # `getent group video render` on a GPU node

  network_policy:
    allow:
      - {namespace: gateway}
      - {namespace: monitoring, labels: {app.kubernetes.io/name: prometheus}}
  monitoring: true
  alerts:
    runbook_url: https://git.example.com/ml/specrecipe/blob/main/docs/alerts.md

vllm:
  env:
    HF_HUB_CACHE: /checkpoints
