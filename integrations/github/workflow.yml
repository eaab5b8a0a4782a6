# Copy this to .github/workflows/offshoot.yml, and put Offshoot's repository and a commit of it in the last step.
name: Offshoot

on:
  issues:
    types: [labeled]

permissions:
  contents: write
  issues: read
  pull-requests: write

jobs:
  solve:
    if: github.event.label.name == 'offshoot'
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    concurrency: offshoot-${{ github.event.issue.number }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      # Install the project's dependencies here, as your CI does. Attempts have no network.
      - uses: OWNER/offshoot/integrations/github@COMMIT
        with:
          arguments: --budget 5
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
