"""`pytest --pippin` makes coremltools predict with pippin for a whole suite."""

# Every pytest run imports this file, so it must also load in old versions.
from __future__ import annotations

from collections.abc import Generator
from pathlib import Path

import pytest

from . import coremltools
from .coremltools import platform_checks

_PROPERTY = "pippin_predictions"


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("pippin")
    group.addoption("--pippin", action="store_true", help="run Core ML predictions with pippin")
    group.addoption(
        "--pippin-compute-units",
        choices=["auto", "cpu", "gpu"],
        help="like --pippin, on this device whatever the tests ask for",
    )


def pytest_configure(config: pytest.Config) -> None:
    units = config.getoption("pippin_compute_units")
    if units or config.getoption("pippin"):
        coremltools.enable(**({"compute_units": units} if units else {}))
        config.pluginmanager.register(_Suite())


class _Suite:
    """Counts predictions, since many suites pass silently where they can't make any."""

    def __init__(self) -> None:
        self.predictions = 0
        self.predicting_tests = 0
        self.silent_tests = 0

    @pytest.hookimpl(tryfirst=True)
    def pytest_collect_file(self, file_path: Path) -> None:
        platform_checks.include(file_path)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        before = coremltools.prediction_count()
        yield
        item.user_properties.append((_PROPERTY, coremltools.prediction_count() - before))

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        count = dict(report.user_properties).get(_PROPERTY)
        if report.when == "call" and isinstance(count, int):
            self.predictions += count
            self.predicting_tests += count > 0
            self.silent_tests += count == 0 and report.passed

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        terminalreporter.write_line(
            f"pippin made {self.predictions} predictions in {self.predicting_tests} tests; "
            f"{self.silent_tests} tests passed without any"
        )
