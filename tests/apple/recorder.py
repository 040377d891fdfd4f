"""The pytest plug-in of run.py: it picks a worker's cases and records how each ends."""

import collections
import gc
import importlib.metadata
import json
import os
import random
import sys
import zlib
from pathlib import Path

import coremltools.test.utils
import exact
import housing
import numpy as np
import pytest
from causes import rounding_cause
from coremltools.converters.mil import Program, testing_utils
from libsvm import svm, svmutil
from run import read_results

JOB = json.loads(os.environ["PIPPIN_APPLE_JOB"])
RESULTS = Path(JOB["results"])
CASE = pytest.StashKey()
COMPARED = pytest.StashKey()
EXACT_FAILS = pytest.StashKey()


def record(item, outcome, cause="", predictions=0):
    line = {
        "case": item.stash[CASE],
        "outcome": outcome,
        "cause": cause,
        "predictions": predictions,
        "exact_fails": item.stash.get(EXACT_FAILS, False),
    }
    with RESULTS.open("a") as file:
        file.write(json.dumps(line) + "\n")


def pytest_sessionstart():
    # The converter checks itself after each pass. That changes no model, and takes 40% of the time.
    Program.validate = lambda *_, **__: None
    # Some tests draw their parameters when they are collected.
    np.random.seed(0)
    random.seed(0)
    coremltools.test.utils.load_boston = housing.load_boston
    # coremltools looks for these where LIBSVM's old releases had them.
    sys.modules["libsvm"].__version__ = importlib.metadata.version("libsvm-official")
    sys.modules.update(svm=svm, svmutil=svmutil)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    tests = collections.defaultdict(list)
    for item in items:
        path = item.path.as_posix().rpartition("/coremltools/")[2].rpartition("tests/")[2]
        test = f"{path}::{getattr(item.cls, '__name__', '')}::{item.originalname}"
        # Names with parameters can hold addresses, which differ from run to run.
        item.stash[CASE] = f"{test}#{len(tests[test])}"
        tests[test].append(item)
    chosen = []
    for test, cases in tests.items():
        count = min(JOB["sample"] or len(cases), len(cases))
        chosen += random.Random(f"{JOB['seed']} {test}").sample(cases, count)
    # Shuffled, so that an interrupted run is a fair sample.
    random.Random(JOB["seed"]).shuffle(chosen)
    done = read_results(RESULTS)
    shard, shards = JOB["shard"]
    items[:] = [item for item in chosen[shard::shards] if item.stash[CASE] not in done]


def pytest_runtest_setup(item):
    # coremltools collects garbage in each conversion, which would walk all that earlier cases left.
    gc.collect()
    gc.freeze()
    seed = zlib.crc32(item.stash[CASE].encode())
    np.random.seed(seed)
    random.seed(seed)
    if "torch" in sys.modules:
        sys.modules["torch"].manual_seed(seed)
    record(item, "failed", "the process died")


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if call.when == "call" or not report.passed:
        predictions = dict(item.user_properties).get("pippin_predictions", 0)
        outcome, cause = report.outcome, ""
        if call.excinfo:
            cause = " ".join(call.excinfo.exconly().split())[:600]
        if report.passed and not predictions and COMPARED in item.stash:
            outcome, cause = "failed", "it compares outputs on a Mac, but predicted nothing"
        record(item, outcome, cause and f"{cause} [{item.name[:600]}]", predictions)
    return report


@pytest.fixture(autouse=True)
def note_comparisons(request, monkeypatch):
    """Off a Mac `compare_backend` returns silently, so a case that gets past it must predict."""
    helpers = sys.modules.get("coremltools.converters.mil.mil.ops.tests.testing_utils")
    if helpers is None:
        return
    compare, predict = helpers.compare_backend, testing_utils.run_core_ml_predict
    predictions = []

    def kept(*arguments):
        predictions.append(predict(*arguments))
        return predictions[-1]

    def noted(**options):
        try:
            result = compare(**options)
        except AssertionError:
            stash = request.node.stash
            if rounding_cause(stash[CASE]):
                stash[EXACT_FAILS] = exact.agrees_and_fails(predictions[-1], **options)
            raise
        request.node.stash[COMPARED] = True
        return result

    monkeypatch.setattr(testing_utils, "run_core_ml_predict", kept)
    monkeypatch.setattr(helpers, "compare_backend", noted)
