name: Slow suites

on:
  schedule:
  - cron: "17 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  suite:
    runs-on: ubuntu-latest
    timeout-minutes: 240
    strategy:
      fail-fast: false
      matrix:
        # test-nodes needs cgroup v1, which these runners lack.
        target: [test-broken, test-compare, test-limits, test-seeds, fuzz, chaos, test-compat]
    steps:
    # Every job of a run checks out the same commit. test-compat also builds the earlier releases.
    - uses: actions/checkout@v4
      with:
        fetch-depth: 0
        persist-credentials: false
    - uses: ./.github/actions/tools
    - run: make "$TARGET" SEED="$GITHUB_RUN_NUMBER"
      env:
        TARGET: ${{ matrix.target }}
