name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - name: Install Rust
        run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - name: Bring the catalogue of models up to date
        run: bash .ci/catalog.sh
      - name: Build the static binary and its packages
        run: |
          sudo apt-get update -qq
          sudo apt-get install --yes -qq python3-wheel
          binary=$(bash .ci/build-static.sh)
          install -D "$binary" "dist/offshoot-$(uname -m)-linux"
          packaging/build.sh dist "$binary"
      - name: Check that it runs with no system around it, and has the tag's version
        run: test "$(sudo chroot dist "/offshoot-$(uname -m)-linux" --version)" = "offshoot ${GITHUB_REF_NAME#v}"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: dist

  publish:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - name: Publish the packages, the binaries, the Harbor adapter and their checksums
        working-directory: dist
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          cp ../integrations/harbor/offshoot_harbor.py .
          sha256sum offshoot* >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes ./*
