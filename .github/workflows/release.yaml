name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  ci:
    uses: ./.github/workflows/ci.yaml

  release:
    needs: ci
    runs-on: ubuntu-latest
    timeout-minutes: 60
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
    - uses: actions/checkout@v4
      with:
        persist-credentials: false
    - uses: ./.github/actions/tools
    # Helm and the image's builder both read Docker's credentials.
    - run: docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
    - run: make release VERSION="$GITHUB_REF_NAME" REGISTRY="ghcr.io/${GITHUB_REPOSITORY_OWNER,,}"
    - working-directory: dist
      run: |
        mapfile -t files < <(awk '{ print $2 }' SHA256SUMS)
        [[ $GITHUB_REF_NAME != *-rc.* ]] || flags=(--prerelease)
        gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes "${flags[@]}" SHA256SUMS "${files[@]}"
