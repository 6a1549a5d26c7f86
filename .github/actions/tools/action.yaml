name: Tools
description: Sets up Go and micromamba, and keeps the programs that hack/tools.sh builds
runs:
  using: composite
  steps:
  - uses: actions/setup-go@v5
    with:
      go-version-file: go.mod
      cache-dependency-path: "**/go.sum"
  - uses: actions/cache@v4
    with:
      path: ~/.cache/usher
      key: tools-${{ runner.os }}-${{ hashFiles('hack/tools.sh', 'e2e/programs/**') }}
  - uses: mamba-org/setup-micromamba@v2
