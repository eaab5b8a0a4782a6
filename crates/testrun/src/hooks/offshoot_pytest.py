"""Reports pytest's tests."""

import os
from typing import Any, Iterator

import pytest

from offshoot_report import Session, printable


def reason(report: Any) -> object:
    if report.failed:
        return report.longrepr
    # A skip has its file, line and reason. An expected failure has a traceback instead.
    return report.longrepr[2] if isinstance(report.longrepr, tuple) else ""


class Reporter:
    def __init__(self, config: Any, session: Session) -> None:
        self.session, self.root = session, str(config.rootdir)
        # One red test must not hide the rest, and lines that no base test covers are not a regression.
        config.option.maxfail = 0
        config.option.continue_on_collection_errors = True
        config.option.cov_fail_under = config.known_args_namespace.cov_fail_under = 0
        if session.files:
            config.args[:] = session.files
            config.option.pyargs = False
            config.option.dist = "no"  # pytest-xdist's workers would collect the original arguments.

    def pytest_collection_modifyitems(self, items: Any) -> None:
        items[:] = [item for item in items if self.session.wants(item.name.split("[")[0])]

    def pytest_collectreport(self, report: Any) -> None:
        if not report.passed:
            self.session.mark(report.nodeid or "collection", report.outcome, reason(report))

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self) -> Iterator[None]:
        self.session.arm()
        yield
        self.session.disarm()

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self.session.start(nodeid, os.path.join(self.root, nodeid.split("::")[0]))

    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.outcome == "rerun":  # pytest-rerunfailures starts the test again, and only its last try counts.
            self.session.running.pop(report.nodeid, None)
        if hasattr(report, "context") and not report.skipped:
            name = printable("%s %s" % (report.context.msg or "", dict(report.context.kwargs))).strip()
            self.session.subtest(report.nodeid, name, report.longrepr if report.failed else None)
        # A skipped subtest, which carries a context, does not skip its test.
        if report.failed or (report.skipped and not hasattr(report, "context")):
            self.session.mark(report.nodeid, report.outcome, reason(report))

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        self.session.finish(nodeid)

    def pytest_unconfigure(self) -> None:
        self.session.close()
