name: specrecipe
description: Lint vLLM deployments and speculative-decoding recipes, and check that rendered output is current.

inputs:
  paths:
    description: Recipes or folders of them, one on a line.
    default: recipes
  deployments:
    description: Manifests, Compose files, Helm values, scripts or folders of them, one on a line. They are linted in place.
    default: ""
  gpu:
    description: The GPU, for deployments that do not name it.
    default: ""
  vllm-version:
    description: The vLLM release, for deployments whose image does not name it.
    default: ""
  site:
    description: Site files to merge last, one on a line.
    default: ""
  out:
    description: The folder that holds the rendered output. Empty skips `render --check`.
    default: k8s
  strict:
    description: Fail on warnings too.
    default: "false"
  online:
    description: Read checkpoints that are not locked from the hub. Gated ones need HF_TOKEN in the step's env.
    default: "false"
  locked:
    description: Fail on any hub checkpoint that is not locked.
    default: "false"
  lock-check:
    description: Run `lock --check`, which fails if the lock would change.
    default: "false"

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: "3.12"
        update-environment: false

    - name: Install specrecipe
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        "$PYTHON" -m venv "$RUNNER_TEMP/specrecipe"
        "$RUNNER_TEMP/specrecipe/bin/pip" install --quiet "$GITHUB_ACTION_PATH"

    - name: Lint, and check the rendered output
      shell: bash
      env:
        PATHS: ${{ inputs.paths }}
        DEPLOYMENTS: ${{ inputs.deployments }}
        GPU: ${{ inputs.gpu }}
        VLLM_VERSION: ${{ inputs.vllm-version }}
        SITE: ${{ inputs.site }}
        OUT: ${{ inputs.out }}
        STRICT: ${{ inputs.strict }}
        ONLINE: ${{ inputs.online }}
        LOCKED: ${{ inputs.locked }}
        LOCK_CHECK: ${{ inputs.lock-check }}
      run: |
        specrecipe=$RUNNER_TEMP/specrecipe/bin/specrecipe
        # A team may have no recipes yet.
        [ -z "$DEPLOYMENTS" ] || [ "$PATHS" != recipes ] || [ -e recipes ] || PATHS=
        recipes=() deployments=()
        while IFS= read -r path; do [ -z "$path" ] || recipes+=("$path"); done <<< "$PATHS"
        while IFS= read -r site; do [ -z "$site" ] || recipes+=(--site "$site"); done <<< "$SITE"
        while IFS= read -r path; do [ -z "$path" ] || deployments+=(--all "$path"); done <<< "$DEPLOYMENTS"
        lint=(lint --format github)
        [ "$STRICT" != true ] || lint+=(--strict)
        [ "$ONLINE" != true ] || lint+=(--online)
        [ "$LOCKED" != true ] || lint+=(--locked)
        [ -z "$GPU" ] || lint+=(--gpu "$GPU")
        [ -z "$VLLM_VERSION" ] || lint+=(--vllm-version "$VLLM_VERSION")
        "$specrecipe" "${lint[@]}" "${recipes[@]}" "${deployments[@]}"
        [ "$LOCK_CHECK" != true ] || "$specrecipe" lock --check "${recipes[@]}" "${deployments[@]}"
        [ -z "$OUT" ] || [ -z "$PATHS" ] || "$specrecipe" render --check --out "$OUT" "${recipes[@]}"
