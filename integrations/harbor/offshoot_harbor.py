"""Offshoot as a Harbor agent: `harbor run --agent offshoot_harbor:Offshoot --ak binary=PATH`."""

import json
import shlex
from pathlib import Path
from typing import Any

import certifi
from harbor.agents.capabilities import AgentCapabilities
from harbor.agents.installed.base import BaseInstalledAgent, with_prompt_template
from harbor.agents.options import InstalledAgentOptions
from harbor.environments.base import BaseEnvironment
from harbor.models.agent.context import AgentContext, ModelUsage
from pydantic import Field, FilePath

INSTALLED = "/installed-agent"
PROVIDER_VARIABLES = (
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_BASE_URL",
    "AZURE_OPENAI_API_KEY",
    "AZURE_OPENAI_ENDPOINT",
    "GEMINI_API_KEY",
    "GOOGLE_API_KEY",
    "GOOGLE_GEMINI_BASE_URL",
    "OFFSHOOT_API_KEY",
    "OPENAI_API_KEY",
    "OPENAI_BASE_URL",
    "OPENROUTER_API_KEY",
    "OPENROUTER_BASE_URL",
)

# Arguments: the directory for logs, then the flags of `solve`.
SOLVE = f"""
logs=$1 offshoot={INSTALLED}/offshoot
shift

# The task's own variables reach its commands; keys do not.
for name in $(compgen -e); do
    case $name in
        *_API_KEY | *_CUSTOM_HEADERS | ANTHROPIC_* | AWS_BEARER_* | CLOUDSDK_AUTH_* | OFFSHOOT_*) ;;
        _ | PWD | OLDPWD | SHLVL | PS1 | TERM) ;;
        *) set -- "$@" --env "$name" ;;
    esac
done

export OFFSHOOT_HOME=/tmp/offshoot-state
if [ ! -s /etc/ssl/certs/ca-certificates.crt ] && [ ! -s /etc/pki/tls/certs/ca-bundle.crt ]; then
    export SSL_CERT_FILE=${{SSL_CERT_FILE:-{INSTALLED}/certificates.pem}}
fi

# Offshoot works on a repository, and needs no more of one than this.
top=$PWD
while [ -n "$top" ] && [ ! -e "$top/.git" ]; do top=${{top%/*}}; done
if [ -z "$top" ]; then
    mkdir -p .git/objects .git/refs && echo 'ref: refs/heads/main' >.git/HEAD && trap 'rm -rf .git' EXIT
fi

$offshoot solve --sandbox none --network --json -f "$logs/instruction.md" "$@" >"$logs/result.json" 2>"$logs/offshoot.log"
status=$?
$offshoot export --format atif -o "$logs/attempts" >/dev/null 2>&1
if [ $status -gt 1 ]; then
    tail -n 20 "$logs/offshoot.log" >&2
    exit $status
fi
# The best patch is applied even if it fails one of our checks: the verifier decides. Status 1 says that there is none.
$offshoot apply 2>>"$logs/offshoot.log" || [ $status = 1 ]
"""


class Options(InstalledAgentOptions):
    binary: FilePath = Field(description="Offshoot's static binary for the task's architecture.")
    flags: str = Field(default="", description="More flags for `offshoot solve`, such as `-n 3 --budget 2`.")


class Offshoot(BaseInstalledAgent):
    """Makes its attempts one after another in the task's container, and leaves the winner applied."""

    capabilities = AgentCapabilities(atif=True)
    options_model = Options
    options: Options

    @staticmethod
    def name() -> str:
        return "offshoot"

    def get_version_command(self) -> str:
        return f"{INSTALLED}/offshoot --version"

    def parse_version(self, stdout: str) -> str:
        return stdout.split()[-1]

    async def install(self, environment: BaseEnvironment) -> None:
        await environment.upload_file(self.options.binary, f"{INSTALLED}/offshoot")
        await environment.upload_file(certifi.where(), f"{INSTALLED}/certificates.pem")
        await self.exec_as_root(environment, f"chmod a+rx {INSTALLED}/offshoot && {INSTALLED}/offshoot --version")

    @with_prompt_template
    async def run(self, instruction: str, environment: BaseEnvironment, context: AgentContext) -> None:
        logs = self.environment_logs_dir
        await self._upload_config_text(
            environment, content=instruction, remote_path=str(logs / "instruction.md"), filename="instruction.md"
        )
        model = ["--model", self.model_name] if self.model_name else []
        solve = ["bash", "-c", SOLVE, "solve", str(logs), *model, *shlex.split(self.options.flags)]
        variables = {name: value for name in PROVIDER_VARIABLES if (value := self._get_env(name))}
        # Only an interactive shell reads the .bashrc in which many images activate their toolchain.
        command = ["bash", "-i", "-c", 'cd "$0" && exec "$@"']
        await self.exec_as_agent(environment, f'{shlex.join(command)} "$PWD" {shlex.join(solve)}', env=variables)

    def populate_context_post_run(self, context: AgentContext) -> None:
        attempts = [read_json(path) for path in sorted(self.logs_dir.glob("attempts/*.json"))]
        if attempts:
            chosen = max(attempts, key=lambda attempt: bool(attempt.get("extra", {}).get("chosen")))
            (self.logs_dir / "trajectory.json").write_text(json.dumps(chosen, indent=2))
        result = read_json(self.logs_dir / "result.json")
        if usage := result.get("usage"):
            total = ModelUsage(
                n_input_tokens=usage["input_tokens"] + usage["cache_read_tokens"] + usage["cache_write_tokens"],
                n_cache_tokens=usage["cache_read_tokens"],
                n_output_tokens=usage["output_tokens"],
                cost_usd=usage["cost_usd"],
            )
            for field, value in total:
                setattr(context, field, value)
            # Otherwise Harbor would work this out from the chosen attempt alone.
            context.model_usage = {self.model_name or self.name(): total}
            context.metadata = {"verified": result["verified"], "attempts": len(result["candidates"])}


def read_json(path: Path) -> dict[str, Any]:
    """A run that failed or timed out leaves its result missing or empty."""
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError):
        return {}
