# A nightly validation that keeps its report. The runner must be able to log in to the nodes.
name: Validate the cluster
on:
  schedule:
    - cron: "0 3 * * *"
  workflow_dispatch:

concurrency: cluster-validation

jobs:
  validate:
    runs-on: self-hosted
    steps:
      - uses: actions/checkout@v4 # The repository with your cluster.json and config.json.
      - name: Install cvs
        env:
          CVS_SOURCE: ${{ vars.CVS_SOURCE }} # git+URL of your copy of cvs, or a wheel.
        run: python3 -m venv .venv && .venv/bin/pip install "$CVS_SOURCE"
      - name: Run the checks
        run: .venv/bin/cvs run --cluster_file cluster.json --config_file config.json --out results
      - name: Keep the report
        if: always()
        uses: actions/upload-artifact@v4
        with:
          name: cluster-report
          path: results
