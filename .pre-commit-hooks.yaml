# A changed base, lock or workload affects recipes that did not change, so the hooks take folders, not file names.
- id: specrecipe-lint
  name: specrecipe lint
  description: Check speculative-decoding recipes offline.
  entry: specrecipe lint
  args: [recipes]
  language: python
  pass_filenames: false
  always_run: true

- id: specrecipe-lint-deployments
  name: specrecipe lint --all
  description: Check the manifests, Compose files, Helm values and scripts that start vLLM.
  entry: specrecipe lint --all
  args: [.]
  language: python
  pass_filenames: false
  always_run: true

- id: specrecipe-render-check
  name: specrecipe render --check
  description: Fail when the committed manifests differ from their recipes.
  entry: specrecipe render --check
  args: [recipes]
  language: python
  pass_filenames: false
  always_run: true
