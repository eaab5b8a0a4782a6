"""Reports the tests of unittest's runner, which Django's is built on."""

import os
import sys
import traceback
import unittest
from typing import Any

from offshoot_report import Session, printable, wrap


def source_of(test: object) -> "str | None":
    return getattr(sys.modules.get(type(test).__module__), "__file__", None)


def stands_for_a_module(test: object) -> bool:
    """unittest makes up a test for a module that it cannot load."""
    return type(test).__module__.startswith("unittest.")


def cases(suite: Any) -> "list[Any]":
    if not isinstance(suite, unittest.TestSuite):
        return [suite]
    return [case for member in suite for case in cases(member)]


def load(path: str) -> "list[Any]":
    """Loads a file that discovery passed over, by its name within the packages around it."""
    directory, name = os.path.split(os.path.splitext(path)[0])
    while os.path.exists(os.path.join(directory, "__init__.py")):
        directory, package = os.path.split(directory)
        name = package + "." + name
    if directory not in sys.path:
        sys.path.append(directory)
    try:
        __import__(name)
    except Exception as error:  # noqa: BLE001 - it becomes the failure of a test

        def fail(cause: Exception = error) -> None:
            raise cause

        fail.__name__ = name
        return [unittest.FunctionTestCase(fail)]
    return cases(unittest.defaultTestLoader.loadTestsFromModule(sys.modules[name]))


def is_from(test: Any, files: "dict[str, None]") -> bool:
    if not stands_for_a_module(test):
        return os.path.realpath(source_of(test) or "") in files
    module = os.sep + test._testMethodName.replace(".", os.sep)
    return any(path.endswith(module + ".py") or module + os.sep in path for path in files)


def narrow(suite: Any, session: Session) -> Any:
    if hasattr(suite, "subsuites"):  # Django's parallel suite.
        return suite
    tests = cases(suite)
    if session.files:
        by_file: "dict[str, list[Any]]" = {}
        for test in tests:
            by_file.setdefault(os.path.realpath(source_of(test) or ""), []).append(test)
        # The list is the base's. A patch may delete some of its files, and discovery may find new ones.
        files = dict.fromkeys(os.path.realpath(path) for path in session.files if os.path.exists(path))
        unlisted = [test for test in tests if session.whole and not is_from(test, files)]
        tests = [test for path in files for test in by_file.get(path) or load(path)] + unlisted
    return unittest.TestSuite(t for t in tests if stands_for_a_module(t) or session.wants(t.id().split(".")[-1]))


def plain(value: object) -> str:
    """Another object's repr may fail or have effects: that of a Django query set runs the query."""
    is_plain = value is None or type(value) in (bool, int, float, str, bytes)
    return repr(value) if is_plain else "<" + type(value).__name__ + ">"


def describe(subtest: Any) -> str:
    """As unittest names a subtest, but from plain values only."""
    message, parameters = subtest._message, subtest.params
    parts = ["[" + str(message) + "]"] if type(message) in (str, int) else []
    if parameters:
        parts.append("(" + ", ".join(name + "=" + plain(value) for name, value in parameters.items()) + ")")
    return " ".join(parts) or "(<subtest>)"


def listen(result: object, session: Session) -> object:
    def start(test: Any) -> None:
        session.start(test.id(), None if stands_for_a_module(test) else source_of(test))
        session.arm()

    def stop(test: Any) -> None:
        session.disarm()
        session.finish(test.id())

    def fail(test: Any, error: Any) -> None:
        if error is not None:
            session.mark(test.id(), "failed", "".join(traceback.format_exception(*error)))

    def add_subtest(test: Any, subtest: Any, error: Any) -> None:
        fail(test, error)
        failure = error and "".join(traceback.format_exception(*error))
        session.subtest(test.id(), printable(describe(subtest)), failure)

    def skip(test: Any, reason: str) -> None:
        if not hasattr(test, "test_case"):  # A skipped subtest does not skip its test.
            session.mark(test.id(), "skipped", reason)

    wrap(result, "startTest", start)
    wrap(result, "stopTest", stop)
    wrap(result, "addError", fail)
    wrap(result, "addFailure", fail)
    wrap(result, "addSubTest", add_subtest)
    wrap(result, "addSkip", skip)
    wrap(result, "addExpectedFailure", lambda test, _error: skip(test, ""))
    wrap(result, "addUnexpectedSuccess", lambda test: session.mark(test.id(), "failed", "unexpected success"))
    return result


def run_reported(run: Any, runner: Any, suite: Any, session: Session) -> object:
    make_result = runner._makeResult
    runner._makeResult = lambda: listen(make_result(), session)
    runner.failfast = False
    try:
        return run(runner, narrow(suite, session) if session.files or session.names else suite)
    except BaseException as error:
        if not isinstance(error, KeyboardInterrupt):
            # A start with no end tells the reader that the run broke off.
            session.start("(the test runner)", None)
        raise
    finally:
        session.close()
