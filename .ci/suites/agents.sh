#!/usr/bin/env bash
# Claude Code, Codex, mini-swe-agent and Aider, from their makers' packages, work against a scripted model. They run
# only inside sandboxes or a network namespace of their own, with an empty home and made-up keys.
#
# Usage: agents.sh [DIRECTORY]    With a directory, they are only installed there, and linked in DIRECTORY/bin.
set -euo pipefail

work=${1:-$(mktemp -d)}
(($#)) || trap 'rm -rf "$work"' EXIT
mkdir -p "$work/bin"
# An ordinary user runs them too, and may not be able to reach a Python in root's home.
chmod 755 "$work"
python=/usr/bin/python3
[[ -x $python ]] || python=python3

python3 -m venv "$work/installer"
"$work/installer/bin/pip" install --quiet uv
index=$("$work/installer/bin/pip" config get global.index-url 2>/dev/null || true)
export UV_DEFAULT_INDEX=${UV_DEFAULT_INDEX:-${PIP_INDEX_URL:-${index:-https://pypi.org/simple}}}
export UV_NO_CACHE=1 UV_NATIVE_TLS=1

install() {
    local name=$1
    shift
    "$work/installer/bin/uv" venv --quiet --python "$python" "$work/$name"
    "$work/installer/bin/uv" pip install --quiet --python "$work/$name" "$@"
}

install compiled --no-deps claude-agent-sdk==0.2.205 openai-codex-cli-bin==0.173.0
install mini mini-swe-agent==2.4.6
install aider aider-chat==0.86.2
ln -s "$work"/compiled/lib/*/site-packages/{claude_agent_sdk/_bundled/claude,codex_cli_bin/bin/codex} \
    "$work/mini/bin/mini" "$work/aider/bin/aider" "$work/bin"

(($#)) && exit
docker image inspect offshoot-test/user >/dev/null 2>&1 || bash .ci/test-images.sh
OFFSHOOT_TEST_AGENTS=$work/bin cargo test --locked --workspace --test cli -- --ignored needs_agents_
