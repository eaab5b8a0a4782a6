"""Reports the tests of SymPy's own runner, bin/test."""

import traceback
from typing import Any, Callable

from offshoot_report import Session, wrap


def attach(module: Any) -> None:
    original = module.SymPyTests.test

    def test(suite: Any, *args: object, **kwargs: object) -> object:
        if Session.current is not None:
            return original(suite, *args, **kwargs)
        session = Session()
        listen(suite, suite._reporter, session)
        try:
            return original(suite, *args, **kwargs)
        finally:
            session.close()

    module.SymPyTests.test = test


def listen(suite: Any, reporter: object, session: Session) -> None:
    active: "dict[str, str]" = {}

    def start(function: Any) -> None:
        active["test"] = "%s::%s" % (session.relative(active["file"]), function.__name__)
        session.start(active["test"], active["file"])
        session.arm(hung=TimeoutError)  # This runner stops altogether on anything but an Exception.

    def ending(outcome: str) -> Callable[..., None]:
        def end(detail: Any = None, *_: object, **__: object) -> None:
            session.disarm()
            test = active.pop("test", None) or str(session.relative(active["file"]))
            session.mark(test, outcome, "".join(traceback.format_exception(*detail)) if outcome == "failed" else "")
            session.finish(test)

        return end

    matches = suite.matches
    suite.matches = lambda function: session.wants(function.__name__) and matches(function)
    wrap(suite, "test_file", lambda filename, *_, **__: active.update(file=filename))
    wrap(reporter, "entering_test", start)
    wrap(reporter, "import_error", lambda _filename, error: ending("failed")(error))
    for outcome, events in [("passed", "pass xpass"), ("skipped", "skip xfail"), ("failed", "fail exception")]:
        for event in events.split():
            wrap(reporter, "test_" + event, ending(outcome))
