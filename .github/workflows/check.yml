# Measures a pull request on every runner. This runs its code, so it has no secrets and cannot write: alert.yml posts.
name: Check

on: pull_request

permissions:
  contents: read

concurrency:
  group: check-${{ github.event.pull_request.number }}
  cancel-in-progress: true

jobs:
  measure:
    name: Measure on ${{ matrix.runner }}
    if: vars.KERNELWATCH_RUNNERS
    strategy:
      fail-fast: false
      matrix:
        runner: ${{ fromJSON(vars.KERNELWATCH_RUNNERS) }}
    runs-on: [self-hosted, "${{ matrix.runner }}"]
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@08c6903cd8c0fde910a37f88322edcfb5dd907a8 # v5.0.0
        with:
          fetch-depth: 0
          persist-credentials: false
      - name: Install the base branch's kernelwatch beside the runner's own torch
        run: |
          git switch --detach "origin/$GITHUB_BASE_REF"
          python3 -m venv --system-site-packages "$RUNNER_TEMP/venv"
          "$RUNNER_TEMP/venv/bin/pip" install --quiet '.[ops]'
      - name: Check
        # The verdict is the commit status that alert.yml sets. This job fails only if it leaves no report.
        continue-on-error: true
        env:
          HEAD_SHA: ${{ github.event.pull_request.head.sha }}
          RUNNER: ${{ matrix.runner }}
          # Apart from the history's caches, which a pull request has no business filling.
          TRITON_CACHE_DIR: ${{ runner.tool_cache }}/kernelwatch-check/triton
          TORCHINDUCTOR_CACHE_DIR: ${{ runner.tool_cache }}/kernelwatch-check/inductor
        run: >-
          "$RUNNER_TEMP/venv/bin/kernelwatch" check HEAD "$HEAD_SHA"
          --runner "$RUNNER" --output "$RUNNER_TEMP/report/$RUNNER.json"
      - uses: actions/upload-artifact@b7c566a772e6b6bfb58ed0dc250532a479d7789f # v6.0.0
        with:
          name: report-${{ matrix.runner }}
          path: ${{ runner.temp }}/report
          if-no-files-found: error
          overwrite: true
