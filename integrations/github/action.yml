name: Offshoot
description: Solves an issue that someone with write access has labelled, and opens a draft pull request.

inputs:
  label:
    description: The label that asks for a run.
    default: offshoot
  arguments:
    description: Flags for `offshoot solve`, quoted as in a shell.
    default: ""
  token:
    description: Reads the issue, pushes the branch and opens the pull request.
    default: ${{ github.token }}

outputs:
  pull-request:
    description: The address of the pull request, if one was opened.
    value: ${{ steps.solve.outputs.pull-request }}

runs:
  using: composite
  steps:
    - id: request
      name: Check who asks
      shell: bash
      env:
        GH_TOKEN: ${{ inputs.token }}
        INPUT_LABEL: ${{ inputs.label }}
      run: python3 -I "$GITHUB_ACTION_PATH/run.py" check
    - if: steps.request.outputs.allowed == 'true'
      name: Build Offshoot, unless it is installed
      shell: bash
      working-directory: ${{ github.action_path }}/../..
      run: |
        command -v offshoot && exit
        rustup toolchain install 1.95 --profile minimal
        cargo +1.95 install --locked --no-default-features --path crates/offshoot
    - if: steps.request.outputs.allowed == 'true' && runner.environment == 'github-hosted'
      name: Allow user namespaces, which the sandbox needs
      shell: bash
      run: sudo sysctl --ignore kernel.apparmor_restrict_unprivileged_userns=0
    - id: solve
      if: steps.request.outputs.allowed == 'true'
      name: Solve the issue
      shell: bash
      env:
        GH_TOKEN: ${{ inputs.token }}
        INPUT_LABEL: ${{ inputs.label }}
        INPUT_ARGUMENTS: ${{ inputs.arguments }}
      run: python3 -I "$GITHUB_ACTION_PATH/run.py" solve
