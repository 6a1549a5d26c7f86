name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  ci:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
    - uses: actions/checkout@v4
      with:
        persist-credentials: false
    - uses: actions/setup-go@v5
      with:
        go-version-file: go.mod
        cache-dependency-path: "**/go.sum"
    - uses: actions/cache@v4
      with:
        path: ~/.cache/usher
        key: tools-${{ runner.os }}-${{ hashFiles('hack/tools.sh', 'e2e/programs/**') }}
    - uses: mamba-org/setup-micromamba@v2
    - run: .ci/run
