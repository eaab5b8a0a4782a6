"""Fails if the top-level modules of a crate import one another in a circle.

Usage: python3 .ci/circles.py [CRATE...]
"""

import re
import sys
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path


def product_code(file: Path) -> str:
    """The file without its comments and its tests."""
    code = re.split(r"#\[cfg\(test\)\]\s*mod \w+ \{", file.read_text())[0]
    return re.sub(r"(?m)^\s*//.*", "", code)


def first_names(code: str, prefix: str) -> Iterator[str]:
    """Each name that follows `prefix`, as in `prefix::a::b` or `prefix::{a, b::{c, d}}`."""
    for found in re.finditer(rf"(?<![\w:]){prefix}::(\w+|\{{[^;]*\}})", code):
        names = found[1].removeprefix("{")
        while re.search(r"\{[^{}]*\}", names):
            names = re.sub(r"\{[^{}]*\}", "", names)
        yield from re.findall(r"(?:^|,)\s*(\w+)", names)


def imports(source: Path) -> dict[str, set[str]]:
    """The other top-level modules that each one uses, directly or through a name that the root exports."""
    root = product_code(next(file for file in (source / "lib.rs", source / "main.rs") if file.exists()))
    modules = re.findall(r"\bmod (\w+);", root)
    owner = {module: module for module in modules}
    for module, names in re.findall(r"\buse (?:crate::|self::)?(\w+)::([^;]+);", root):
        if module in modules:
            owner = dict.fromkeys(re.findall(r"\w+", names), module) | owner
    graph: dict[str, set[str]] = {module: set() for module in modules}
    for file in source.rglob("*.rs"):
        parts = [part for part in file.relative_to(source).with_suffix("").parts if part != "mod"]
        if parts[0] in graph and parts[-1] not in ("tests", "fixtures"):
            code = product_code(file)
            names = [*first_names(code, "crate"), *first_names(code, "::".join(["super"] * len(parts)))]
            graph[parts[0]] |= {owner[name] for name in names if name in owner} - {parts[0]}
    return graph


def main() -> int:
    crates = Path(__file__).parent.parent / "crates"
    names = sys.argv[1:] or sorted(crate.name for crate in crates.iterdir())
    status = 0
    for name in names:
        try:
            TopologicalSorter(imports(crates / name / "src")).prepare()
        except CycleError as error:
            print(f"{name}: these modules form a circle: {' uses '.join(reversed(error.args[1]))}")
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
