# An example overlay, for changes made outside the recipe:  kubectl apply -k k8s/overlay
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../gemma4-mtp

# The Job runs in this image too. The base gives a changed Job a new name, so it applies cleanly.
# It must hold the recipe's release of vLLM, or the gate holds every pod.
images:
  - name: vllm/vllm-openai-rocm
    newName: registry.example.com/ml/vllm-rocm
    newTag: v0.35.0-build7

patches:
  - target: {kind: Deployment}
    patch: |
      - {op: add, path: /spec/template/spec/terminationGracePeriodSeconds, value: 600}

  # The Job finds new pods by a digest of the recipe, which knows nothing of this overlay. Change
  # both values along with the pods, and it waits for those too. Under Argo CD, drop the two patches:
  # a PostSync hook starts after the rollout.
  - target: {kind: Deployment}
    patch: |
      - {op: add, path: /spec/template/metadata/labels/build, value: "7"}
  - target: {kind: Service, labelSelector: app.kubernetes.io/component=smoke}
    patch: |
      - {op: add, path: /spec/selector/build, value: "7"}
