"""Attaches a reporter to whichever test runner the command ends up starting.

It imports nothing of the project's, and waits for the runner's own module to be loaded.
"""

import sys

import offshoot_report

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

RUNNERS = {
    "_pytest.config": "attach_to_pytest",
    "unittest.runner": "attach_to_unittest",
    "sympy.testing.runtests": "attach_to_sympy",
    "sympy.utilities.runtests": "attach_to_sympy",
}


class RunnerWatcher:
    def find_spec(self, name: str, path: "Any" = None, target: object = None) -> "Any":
        if name not in RUNNERS:
            return None
        from importlib.machinery import PathFinder, SourceFileLoader

        spec = PathFinder.find_spec(name, path)
        if spec is None or not isinstance(spec.loader, SourceFileLoader):
            return None

        class Loader(SourceFileLoader):
            def exec_module(self, module: "Any") -> None:
                SourceFileLoader.exec_module(self, module)
                getattr(offshoot_report, RUNNERS[name])(module)

        spec.loader = Loader(name, spec.loader.path)
        return spec


def start() -> None:
    """Installs the watcher, then runs the sitecustomize that ours shadows."""
    from importlib.machinery import PathFinder
    from importlib.util import module_from_spec

    sys.meta_path.insert(0, RunnerWatcher())
    spec = PathFinder.find_spec("sitecustomize", [entry for entry in sys.path if entry != offshoot_report.HERE])
    if spec is not None and spec.loader is not None:
        spec.loader.exec_module(module_from_spec(spec))
