recipe: 1
base: true

kubernetes:
  namespace: prod
  secrets: {hub_token: hub-token}
  replicas: 2
  monitoring: true
  alerts: {runbook_url: https://git.example.com/ml/specrecipe/blob/main/docs/alerts.md}

# Values for one recipe. `specrecipe smoke --write-to sites/prod.yaml` puts this cluster's floors here.
recipes:
  chat:
    kubernetes: {replicas: 3, rollout: surge}
