"""Checks that each published crate holds every file that rustc read for it, as its dependency files list them.

Usage: crates.py PACKAGE_DIRECTORY DEPS_DIRECTORY    From the repository's root.
"""

import os
import sys
import tarfile
import tomllib
from pathlib import Path

packages, deps = map(Path, sys.argv[1:])
missing: list[str] = []
for manifest in Path("crates").glob("*/Cargo.toml"):
    package = tomllib.loads(manifest.read_text())["package"]
    if package.get("publish") is False:
        continue
    (archive,) = packages.glob(f"{package['name']}-[0-9]*.crate")
    with tarfile.open(archive) as files:
        held = {manifest.parent / name.partition("/")[2] for name in files.getnames()}
    listings = deps.glob(f"{package['name'].replace('-', '_')}-*.d")
    lines = [line for listing in listings for line in listing.read_text().splitlines()]
    read = {Path(os.path.normpath(line[:-1])) for line in lines if line.startswith("crates/") and line.endswith(":")}
    if not read:
        sys.exit(f"{package['name']} has not been built in {deps}")
    # An earlier build may name a file that has gone since.
    missing += [f"{archive.name} lacks {path}" for path in read - held if path.exists()]
sys.exit("\n".join(missing) or None)
