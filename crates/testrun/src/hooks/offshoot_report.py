"""Writes one JSON line when a test starts and one when it ends, so a crash or a kill loses no result.

Also the pytest plugin. PYTEST_DONT_REWRITE
"""

import os
import time

# Every Python that the tests start loads this file, and `typing` is slow to import.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

HERE = os.path.dirname(os.path.abspath(__file__))
MESSAGE_LIMIT = 2000
# Tests replace clocks, files and process ids with mocks.
now, open_file, getpid = time.monotonic, open, os.getpid


class TestHung(BaseException):
    """Not an Exception, so that the code under test does not swallow it."""


def unlist(variable: str, separator: str, entry: str) -> None:
    others = separator.join(each for each in os.environ.pop(variable, "").split(separator) if each != entry)
    if others:
        os.environ[variable] = others


def printable(message: object) -> str:
    return str(message)[-MESSAGE_LIMIT:].encode("utf-8", "replace").decode()


class Session:
    """The outermost test run of this process. Runs that its tests start are not reported."""

    current: "Session | None" = None

    def __init__(self) -> None:
        import json
        import signal

        self.encode, self.signal = json.JSONEncoder().encode, signal
        with open_file(os.path.join(HERE, "request.json"), encoding="utf-8") as file:
            request = json.load(file)
        self.root = os.path.realpath(request["root"])
        self.files = [os.path.join(self.root, path) for path in request["files"]]
        self.whole = request["whole"]
        self.names, self.limit, self.trial = (set(request["names"]), request["test_seconds"], request["trial_seconds"])
        self.until_failure, self.known_failures = request["until_failure"], set(request["known_failures"])
        self.pid, self.first_start, self.failures = getpid(), 0.0, 0
        self.subtests: "dict[str, list[dict[str, Any]]]" = {}
        self.running: "dict[str, dict[str, Any]]" = {}
        self.search_path = os.environ.get("PYTHONPATH", "")
        # The programs that tests start must not load these hooks.
        unlist("PYTHONPATH", os.pathsep, HERE)
        unlist("PYTEST_PLUGINS", ",", __name__)
        Session.current = self

    def close(self) -> None:
        os.environ["PYTHONPATH"] = self.search_path
        Session.current = None

    def write(self, **line: object) -> None:
        if getpid() == self.pid:
            with open_file(os.path.join(HERE, "results.jsonl"), "a", encoding="utf-8") as file:
                file.write(self.encode(line) + "\n")

    def relative(self, path: object) -> "str | None":
        return os.path.relpath(os.path.realpath(str(path)), self.root) if path else None

    def wants(self, function: str) -> bool:
        return not self.names or function in self.names

    def start(self, test: str, path: "str | None") -> None:
        self.running[test] = {
            "id": test,
            "file": self.relative(path),
            "outcome": "passed",
            "message": "",
            "seconds": now(),
        }
        self.write(id=test, file=self.running[test]["file"], outcome="started")

    def mark(self, test: str, outcome: str, message: object = "") -> None:
        """Any failure of a part (a subtest, a teardown) fails the test."""
        line = self.running.get(test)
        message = printable(message)
        if line is None:
            self.write(id=test, outcome=outcome, message=message)
        elif line["outcome"] != "failed":
            line.update(outcome=outcome, message=message)

    def finish(self, test: str) -> None:
        line, subtests = self.running.pop(test, None), self.subtests.pop(test, [])
        if line is None:
            return
        self.write(**dict(line, seconds=now() - line["seconds"]))
        if line["outcome"] == "failed":
            self.failures += 1
            for subtest in subtests:
                self.write(file=line["file"], **subtest)
            if self.until_failure and test not in self.known_failures:
                raise KeyboardInterrupt

    def subtest(self, test: str, name: str, failure: object) -> None:
        """Subtests are written only if their test fails, so that one red subtest does not hide the others."""
        outcome, message = ("passed", "") if failure is None else ("failed", printable(failure))
        self.subtests.setdefault(test, []).append(
            {"id": test + " \u27e9 " + name, "outcome": outcome, "message": message}
        )

    def arm(self, hung: "type[BaseException]" = TestHung) -> None:
        """Turns a hang into one failure, so that the tests after it still run."""

        def interrupt(*_: object) -> None:
            if self.trial:
                self.write(id="", outcome="interrupted")
                raise KeyboardInterrupt
            raise hung("no result after %d seconds" % self.limit)

        self.first_start = self.first_start or now()
        # A trial that meets failures goes on, to see whether most of the suite is red.
        seconds = (
            max(self.first_start + self.trial * (10 if self.failures else 1) - now(), 0.001)
            if self.trial
            else self.limit
        )
        try:
            self.signal.signal(self.signal.SIGALRM, interrupt)
        except ValueError:  # Not the main thread: the limit on the whole command still holds.
            return
        # It repeats, because the next subtest or the teardown may hang too.
        self.signal.setitimer(self.signal.ITIMER_REAL, seconds, 0 if self.trial else self.limit)

    def disarm(self) -> None:
        self.signal.setitimer(self.signal.ITIMER_REAL, 0)


def wrap(owner: object, name: str, before: "Callable[..., object]") -> None:
    original = getattr(owner, name)

    def wrapper(*args: object, **kwargs: object) -> object:
        before(*args, **kwargs)
        return original(*args, **kwargs)

    setattr(owner, name, wrapper)


def attach_to_pytest(_module: object) -> None:
    if Session.current is None:
        os.environ["PYTEST_PLUGINS"] = ",".join(filter(None, [os.environ.get("PYTEST_PLUGINS"), __name__]))


def pytest_configure(config: "Any") -> None:
    if Session.current is None:
        from offshoot_pytest import Reporter

        config.pluginmanager.register(Reporter(config, Session()))


def attach_to_unittest(module: "Any") -> None:
    original = module.TextTestRunner.run

    def run(runner: "Any", suite: "Any") -> object:
        if Session.current is not None:
            return original(runner, suite)
        from offshoot_unittest import run_reported

        return run_reported(original, runner, suite, Session())

    module.TextTestRunner.run = run


def attach_to_sympy(module: object) -> None:
    if hasattr(module, "SymPyTests") and hasattr(module, "PyTestReporter"):
        from offshoot_sympy import attach

        attach(module)
