# Replace OWNER and COMMIT with those of the specrecipe repository.
name: fleet
on: pull_request
permissions: {contents: read}

jobs:
  staging:
    runs-on: ubuntu-latest
    outputs:
      changed: ${{ steps.check.outputs.changed }}
    steps:
      - uses: actions/checkout@v5
      - id: check
        uses: OWNER/specrecipe@COMMIT
        with: {site: sites/staging.yaml, out: deploy/staging, prune: true}

  prod:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: OWNER/specrecipe@COMMIT
        with: {site: sites/prod.yaml, out: deploy/prod, prune: true}

  # A trial starts scratch pods beside the running servers, and takes no traffic. The runner needs a kubeconfig for the
  # staging cluster, with the role in specrecipe's k8s/rbac/launcher.yaml.
  smoke:
    needs: staging
    if: needs.staging.outputs.changed != '[]'
    runs-on: self-hosted
    strategy:
      fail-fast: false
      max-parallel: 1
      matrix:
        recipe: ${{ fromJSON(needs.staging.outputs.changed) }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with: {python-version: "3.12"}
      - run: pip install git+https://github.com/OWNER/specrecipe@COMMIT
      - run: specrecipe smoke "$RECIPE" --site sites/staging.yaml --launch kubernetes
        env:
          RECIPE: ${{ matrix.recipe }}
