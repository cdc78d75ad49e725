# Measures what is pushed to main on every runner. Only the hosted job that commits the results can write.
name: History

on:
  push:
    branches: [main]
  workflow_dispatch:
    inputs:
      range:
        description: The commits to measure, such as v1..main or ALL
        required: true

permissions: {}

# No concurrency group: it would drop a waiting push, and leave its commits unmeasured.
jobs:
  measure:
    name: Measure on ${{ matrix.runner }}
    if: vars.KERNELWATCH_RUNNERS
    strategy:
      fail-fast: false
      matrix:
        runner: ${{ fromJSON(vars.KERNELWATCH_RUNNERS) }}
    runs-on: [self-hosted, "${{ matrix.runner }}"]
    timeout-minutes: 240
    permissions:
      contents: read
    env:
      RUNNER: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@08c6903cd8c0fde910a37f88322edcfb5dd907a8 # v5.0.0
        with:
          fetch-depth: 0
          persist-credentials: false
      - name: Install kernelwatch beside the runner's own torch
        run: |
          python3 -m venv --system-site-packages "$RUNNER_TEMP/venv"
          "$RUNNER_TEMP/venv/bin/pip" install --quiet '.[ops]'
      - name: Measure the commits that touch the kernels
        if: ${{ !github.event.forced && !github.event.created }}
        env:
          RANGE: ${{ inputs.range || format('{0}..{1}', github.event.before, github.sha) }}
        run: '"$RUNNER_TEMP/venv/bin/kernelwatch" run --kernel-changes --runner "$RUNNER" -- "$RANGE"'
      - name: Measure the newest commit
        if: ${{ !cancelled() }}
        run: '"$RUNNER_TEMP/venv/bin/kernelwatch" run --runner "$RUNNER"'
      - uses: actions/upload-artifact@b7c566a772e6b6bfb58ed0dc250532a479d7789f # v6.0.0
        if: ${{ !cancelled() }}
        with:
          name: results-${{ matrix.runner }}
          path: |
            benchmarks/results/benchmarks.json
            benchmarks/results/${{ matrix.runner }}
          overwrite: true

  record:
    name: Commit the results
    needs: measure
    if: ${{ !cancelled() && needs.measure.result != 'skipped' }}
    runs-on: ubuntu-latest
    timeout-minutes: 30
    permissions:
      contents: write # To push the results.
    steps:
      - uses: actions/checkout@08c6903cd8c0fde910a37f88322edcfb5dd907a8 # v5.0.0
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-python@e797f83bcb11b83ae66e0230d6156d7c80228e7c # v6.0.0
        with:
          python-version: "3.12"
      - run: pip install --quiet .
      - uses: actions/download-artifact@37930b1c2abaa49bbe596cd826c3c89aef350131 # v7.0.0
        with:
          pattern: results-*
          path: benchmarks/results
          merge-multiple: true
      - name: Commit and push
        id: push
        env:
          GH_TOKEN: ${{ github.token }}
          GH_ENTERPRISE_TOKEN: ${{ github.token }}
        run: |
          git add benchmarks/results
          git diff --cached --quiet && exit
          git config user.name 'github-actions[bot]'
          git config user.email '41898282+github-actions[bot]@users.noreply.github.com'
          git commit --quiet --message "Record results up to ${GITHUB_SHA::8}"
          gh auth setup-git --hostname "${GITHUB_SERVER_URL#https://}"
          for _ in 1 2 3 4 5; do
            git pull --quiet --rebase --strategy-option theirs origin "$GITHUB_REF_NAME"
            before=$(git rev-parse FETCH_HEAD)
            git push origin "HEAD:$GITHUB_REF" && echo "before=$before" >>"$GITHUB_OUTPUT" && exit
          done
          exit 1
      - name: Announce the regressions that they confirm
        if: steps.push.outputs.before
        env:
          BEFORE: ${{ steps.push.outputs.before }}
          SLACK_WEBHOOK_URL: ${{ secrets.SLACK_WEBHOOK_URL }}
        run: >-
          kernelwatch alert --since "$BEFORE"
          --link "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/actions/runs/$GITHUB_RUN_ID"
