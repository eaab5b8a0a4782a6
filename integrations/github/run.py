"""Takes GitHub's event for a labelled issue, and gives a draft pull request.

Usage: run.py check|solve

`check` only says whether the event asks for a run. No shell is started: the issue goes to Offshoot's standard input.
"""

import base64
import itertools
import json
import os
import secrets
import shlex
import subprocess
import sys
import urllib.parse
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from typing import Any

PAGE_SIZE = 100
# Offshoot takes an issue of 1 MiB.
MOST_BYTES = 1_000_000
TOKEN_VARIABLES = ("GH_TOKEN", "GITHUB_TOKEN")


def get(path: str) -> Any:
    """Reads from this repository's API."""
    url = f"{os.environ['GITHUB_API_URL']}/repos/{os.environ['GITHUB_REPOSITORY']}/{path}"
    request = urllib.request.Request(url, headers={"Accept": "application/vnd.github+json"})
    request.add_unredirected_header("Authorization", f"Bearer {os.environ['GH_TOKEN']}")
    try:
        with urllib.request.urlopen(request, timeout=30) as reply:
            return json.load(reply)
    except OSError as error:
        sys.exit(f"Cannot read {url}: {error}. Check the workflow's permissions, and run the job again.")


def refusal(event: Any) -> str | None:
    """Why there is to be no run."""
    if os.environ["GITHUB_EVENT_NAME"] != "issues" or event.get("action") != "labeled":
        return "no issue was labelled"
    if event["label"]["name"].casefold() != os.environ["INPUT_LABEL"].strip().casefold():
        return "the label is another one"
    # People with less access can add labels too: by triage, or through an issue template.
    sender = urllib.parse.quote(event["sender"]["login"], safe="")
    if get(f"collaborators/{sender}/permission")["permission"] not in ("admin", "write"):
        return f"{sender} added the label, and has no write access"
    return None


def comments(issue: Any) -> Iterator[Any]:
    for page in itertools.count(1):
        found = get(f"issues/{int(issue['number'])}/comments?per_page={PAGE_SIZE}&page={page}")
        yield from found
        if len(found) < PAGE_SIZE:
            return


def as_labelled(issue: Any) -> bytes:
    """The issue as it stood in the event. What anyone writes or edits later was not approved."""
    title = " ".join(issue["title"].split())
    text = f"# {title}\n\nSource: {issue['html_url']}\n\n{issue['body'] or ''}\n".encode(errors="replace")
    for comment in comments(issue):
        if comment["updated_at"] <= issue["updated_at"]:
            author = (comment["user"] or {}).get("login", "a deleted user")
            text += f"\n## Comment by {author}\n\n{comment['body']}\n".encode(errors="replace")
        if len(text) > MOST_BYTES:
            return text[:MOST_BYTES].decode(errors="ignore").encode()
    return text


def offshoot(arguments: list[str], environment: dict[str, str], issue: bytes = b"") -> str:
    """Gives what the command printed, or exits as it failed."""
    # The runner obeys lines such as `::error::`, and the log quotes the issue and the models.
    marker = secrets.token_hex(16)
    print(f"::stop-commands::{marker}", flush=True)
    # The log goes to the stream that has the markers, so that it stays between them.
    command = ["offshoot", *arguments]
    done = subprocess.run(command, input=issue, env=environment, stdout=subprocess.PIPE, stderr=sys.stdout, check=False)
    print(f"\n::{marker}::", flush=True)
    if done.returncode:
        sys.exit(done.returncode)
    return done.stdout.decode()


def with_git_login() -> dict[str, str]:
    """The environment, and a setting that makes git send the token to this server alone."""
    login = base64.b64encode(f"x-access-token:{os.environ['GH_TOKEN']}".encode()).decode()
    key, first = f"http.{os.environ['GITHUB_SERVER_URL']}/.extraheader", int(os.environ.get("GIT_CONFIG_COUNT", "0"))
    environment = {**os.environ, "GIT_CONFIG_COUNT": str(first + 2)}
    # The empty value drops a login that the checkout left behind.
    for number, value in enumerate(["", f"Authorization: Basic {login}"], first):
        environment |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return environment


def set_output(name: str, value: str) -> None:
    with open(os.environ["GITHUB_OUTPUT"], "a", encoding="utf-8") as outputs:
        print(f"{name}={' '.join(value.split())}", file=outputs)


def solve(issue: Any) -> None:
    without_token = {name: value for name, value in os.environ.items() if name not in TOKEN_VARIABLES}
    flags = shlex.split(os.environ.get("INPUT_ARGUMENTS", ""))
    run = json.loads(offshoot(["solve", "--file", "-", "--json", *flags], without_token, as_labelled(issue)))["run"]
    branch = f"offshoot/issue-{int(issue['number'])}-{run}"
    page = offshoot(["apply", run, "--branch", branch, "--push"], with_git_login())
    set_output("pull-request", page)
    print(page)


def main() -> None:
    if sys.argv[1:] not in (["check"], ["solve"]):
        sys.exit(__doc__)
    event = json.loads(Path(os.environ["GITHUB_EVENT_PATH"]).read_bytes())
    reason = refusal(event)
    set_output("allowed", "false" if reason else "true")
    if reason:
        print(f"Offshoot does not run, because {reason}.")
    elif sys.argv[1] == "solve":
        solve(event["issue"])


if __name__ == "__main__":
    main()
