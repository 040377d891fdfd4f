"""One turn of one engine, in a process of its own. It prints what `pippin bench --json` does."""

import json
import re
import statistics
import sys
from pathlib import Path
from time import perf_counter

import numpy as np

from bench.engines import ENGINES, Array
from bench.settings import Settings

MIN_RUNS = 3


def relative_error(result: Array, expected: Array) -> float:
    """As a share of the largest expected value."""
    if result.dtype == np.uint8:
        # Half a level of a picture is rounding.
        errors = np.abs(result.transpose(2, 0, 1) - expected[0].clip(0, 255)) - 0.5
    else:
        errors = np.abs(result.reshape(expected.shape) - expected)
    return float(errors.max(initial=0) / np.abs(expected).max())


def take_turn(engine: str, folder: Path, settings: Settings) -> dict[str, float]:
    prepared = ENGINES[engine](folder, settings)
    start = perf_counter()
    predict = prepared.load()
    loaded = perf_counter()
    predict()
    first = perf_counter()
    times: list[float] = []
    while len(times) < MIN_RUNS or perf_counter() - first < settings.seconds:
        before = perf_counter()
        predict()
        times.append(perf_counter() - before)
    peak = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]
    return {
        "load_seconds": loaded - start,
        "first_seconds": first - loaded,
        "median_seconds": statistics.median(times),
        "resident_bytes": int(peak) * 1024,
        "error": relative_error(predict(), np.load(prepared.expected)),
    }


if __name__ == "__main__":
    print(
        json.dumps(take_turn(sys.argv[1], Path(sys.argv[2]), Settings(**json.loads(sys.argv[3]))))
    )
