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
  prune:
    description: The paths are the whole fleet, so fail on the output of a recipe that is gone.
    default: "false"
  base:
    description: The commit that the job summary compares the recipes with. Default is a pull request's base. `none` skips that.
    default: ""

outputs:
  changed:
    description: The paths of the recipes that are added or changed, as a JSON list for a matrix.
    value: ${{ steps.check.outputs.changed }}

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

    - id: check
      name: Show what changes, lint, and check the rendered output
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
        PRUNE: ${{ inputs.prune }}
        BASE: ${{ inputs.base }}
        PULL_REQUEST_BASE: ${{ github.event.pull_request.base.sha }}
      run: |
        specrecipe=$RUNNER_TEMP/specrecipe/bin/specrecipe
        # A team may have no recipes yet.
        [ -z "$DEPLOYMENTS" ] || [ "$PATHS" != recipes ] || [ -e recipes ] || PATHS=
        recipes=() deployments=()
        while IFS= read -r path; do [ -z "$path" ] || recipes+=("$path"); done <<< "$PATHS"
        while IFS= read -r site; do [ -z "$site" ] || recipes+=(--site "$site"); done <<< "$SITE"
        while IFS= read -r path; do [ -z "$path" ] || deployments+=(--all "$path"); done <<< "$DEPLOYMENTS"

        # A pull request is checked out merged into the newest commit of its base, which the event may not name.
        if [ -z "$BASE" ] && [ "$GITHUB_EVENT_NAME" = pull_request ]; then
          BASE=$PULL_REQUEST_BASE
          [ "$(git rev-parse HEAD)" != "$GITHUB_SHA" ] || BASE=$(git cat-file commit HEAD | sed -n '2s/^parent //p')
        fi
        show_changes() {
          if ! commit=$(git rev-parse --quiet --verify --end-of-options "$BASE^{commit}"); then
            git fetch --quiet --depth 1 origin -- "$BASE" && commit=$(git rev-parse FETCH_HEAD) || return
          fi
          diff=(diff --base "$commit" "${recipes[@]}")
          [ -z "$OUT" ] || diff+=(--out "$OUT")
          "$specrecipe" "${diff[@]}" --format markdown >> "$GITHUB_STEP_SUMMARY" || return
          "$specrecipe" "${diff[@]}" --format json | "$RUNNER_TEMP/specrecipe/bin/python" -c 'import json, sys
        print("changed=" + json.dumps([r["path"] for r in json.load(sys.stdin)["recipes"] if r["change"] != "removed"]))
        ' >> "$GITHUB_OUTPUT"
        }
        # If this fails, `changed` stays unset, so that a matrix over it fails too and skips no recipe in silence.
        if [ -n "$BASE" ] && [ "$BASE" != none ] && [ -n "$PATHS" ]; then
          show_changes || echo "::warning::The recipes could not be compared with their base. The log says why."
        fi

        lint=(lint --format github)
        [ "$STRICT" != true ] || lint+=(--strict)
        [ "$ONLINE" != true ] || lint+=(--online)
        [ "$LOCKED" != true ] || lint+=(--locked)
        [ -z "$GPU" ] || lint+=(--gpu "$GPU")
        [ -z "$VLLM_VERSION" ] || lint+=(--vllm-version "$VLLM_VERSION")
        "$specrecipe" "${lint[@]}" "${recipes[@]}" "${deployments[@]}"
        [ "$LOCK_CHECK" != true ] || "$specrecipe" lock --check "${recipes[@]}" "${deployments[@]}"
        render=(render --check --out "$OUT")
        [ "$PRUNE" != true ] || render+=(--prune)
        [ -z "$OUT" ] || [ -z "$PATHS" ] || "$specrecipe" "${render[@]}" "${recipes[@]}"
