#!/usr/bin/env bash
# actionlint checks our own workflows, and the example workflow against the Action that it calls.
set -euo pipefail

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
micromamba create --quiet --yes --prefix "$work/tools" --channel conda-forge actionlint shellcheck
PATH=$work/tools/bin:$PATH

actionlint .github/workflows/*.yml integrations/github/workflow.yml

# It reads an Action's own file only if that is in the same repository.
git init --quiet "$work/user"
mkdir -p "$work/user/.github/workflows"
cp -r integrations/github "$work/user/action"
sed 's|uses: OWNER/.*|uses: ./action|' integrations/github/workflow.yml >"$work/user/.github/workflows/offshoot.yml"
cd "$work/user" && actionlint
