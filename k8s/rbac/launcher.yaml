# What `specrecipe smoke --launch kubernetes` and `tune --launch kubernetes` need in one namespace.
# The rendered manifests need none of it.
#
#   kubectl apply -n NAMESPACE -f k8s/rbac/launcher.yaml
#   kubectl create clusterrolebinding specrecipe-NAMESPACE \
#     --clusterrole specrecipe-nodes --serviceaccount NAMESPACE:specrecipe
apiVersion: v1
kind: ServiceAccount
metadata:
  name: specrecipe
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: specrecipe
rules:
  - apiGroups: [""]
    resources: [pods, configmaps]
    verbs: [create, get, delete]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  # Only for recipes with kubernetes.network_policy.
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [create, get, delete]
  # Optional: to see that they exist before starting. Whoever creates pods can read Secrets anyway.
  - apiGroups: [""]
    resources: [secrets, persistentvolumeclaims]
    verbs: [get]
  # Optional: to say why a volume does not mount.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: specrecipe
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: specrecipe}
subjects:
  - {kind: ServiceAccount, name: specrecipe}
---
# Optional: to see that some node has the GPUs before starting.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: specrecipe-nodes
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list]
