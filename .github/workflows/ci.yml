name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - name: Install Rust
        run: rustup toolchain install 1.95 --profile minimal --component clippy,rustfmt && rustup default 1.95
      - name: Install micromamba, with which the suites get their programs
        run: |
          conda create --quiet --yes --override-channels --channel conda-forge --prefix "$RUNNER_TEMP/mamba" micromamba
          sudo ln -s "$RUNNER_TEMP/mamba/bin/micromamba" /usr/local/bin/
      - name: Install the AppArmor profile, which allows the sandbox's user namespaces
        run: |
          sudo install -m 644 crates/sandbox/src/overlay/usr.bin.offshoot /etc/apparmor.d/
          sudo apparmor_parser --replace /etc/apparmor.d/usr.bin.offshoot
      # The profile attaches only to /usr/bin/offshoot, so the test programs inherit it from aa-exec.
      - name: Run every check
        run: >-
          sudo --preserve-env aa-exec --profile usr.bin.offshoot --
          env "PATH=$PATH" "RUSTUP_HOME=$HOME/.rustup" HOME=/root bash .ci/run
