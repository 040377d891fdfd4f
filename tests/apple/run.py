"""Runs the tests inside the installed coremltools, with pippin making their predictions."""

import argparse
import collections
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from causes import known_cause

SUITES = {
    "mil": ["coremltools.converters.mil.mil.ops.tests"],
    "neural-network": ["coremltools.test.neural_network"],
    "classical": [
        f"coremltools.test.{name}" for name in ("sklearn_tests", "xgboost_tests", "pipeline")
    ],
}
TARGET = 0.995


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "suites",
        nargs="*",
        help=f"{', '.join(SUITES)} (default: the first two), or modules of coremltools",
    )
    parser.add_argument("--sample", type=int, default=0, help="cases per test (default: all)")
    parser.add_argument("--seed", type=int, default=0, help="of the sample")
    parser.add_argument("--compute-units", default="cpu", choices=["cpu", "auto", "gpu"])
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--results", type=Path, help="a file of JSON lines; an earlier run resumes")
    parser.add_argument("--retry", action="store_true", help="run the failures in it again")
    parser.add_argument("-k", default="", help="as in pytest")
    return parser.parse_args()


def read_results(path):
    """The last record of each case."""
    lines = path.read_text().splitlines() if path.exists() else []
    return {record["case"]: record for record in map(json.loads, lines)}


def start_worker(arguments, results, shard):
    suites = arguments.suites or ["mil", "neural-network"]
    modules = [module for suite in suites for module in SUITES.get(suite, [suite])]
    job = {
        "results": str(results),
        "sample": arguments.sample,
        "seed": arguments.seed,
        "shard": [shard, arguments.jobs],
    }
    paths = [Path(__file__).parent, *os.environ.get("PYTHONPATH", "").split(os.pathsep)]
    environment = os.environ | {
        "INCLUDE_MIL_FP32_UNIT_TESTS": "1",
        "OMP_NUM_THREADS": "1",
        "PIPPIN_APPLE_JOB": json.dumps(job),
        "PYTHONPATH": os.pathsep.join(str(Path(path).resolve()) for path in paths if path),
        "TQDM_DISABLE": "1",
    }
    command = [sys.executable, "-m", "pytest", "-p", "recorder", "-p", "pippin.pytest_plugin"]
    command += ["-p", "no:cacheprovider", "-p", "no:logging", "-p", "no:warnings", "-qq"]
    command += ["--tb=no", "--no-summary", "-k", arguments.k]
    command += ["--pippin-compute-units", arguments.compute_units, "--pyargs", *modules]
    # Some tests write into the folder that they run in.
    return subprocess.Popen(command, env=environment, cwd=os.environ["TMPDIR"])


def run_workers(arguments, results):
    """A worker that a case kills is started again, and goes on after that case."""
    workers = {shard: start_worker(arguments, results, shard) for shard in range(arguments.jobs)}
    while workers:
        shard, worker = workers.popitem()
        status = worker.wait()
        if status < 0 and status != -2:
            workers[shard] = start_worker(arguments, results, shard)
        elif status not in (0, 1, 5):
            sys.exit(f"pytest ended with status {status}")


def report(records):
    """Prints each failure with its cause, and gives the share of cases that went as they can."""
    counts = collections.Counter(record["outcome"] for record in records)
    failures = collections.defaultdict(list)
    for record in records:
        if record["outcome"] == "failed":
            failures[known_cause(record)].append(record)
    for cause, cases in failures.items():
        for record in cases:
            print(f"FAILED {record['case']}: {cause or record['cause']}")
    predicting = [record["predictions"] for record in records if record["predictions"]]
    judged = counts["passed"] + counts["failed"]
    print(
        f"{counts['passed']} of {judged} passed; {counts['skipped']} are skipped or expected to "
        f"fail by coremltools itself. {len(predicting)} cases made {sum(predicting)} predictions."
    )
    for cause, cases in failures.items():
        print(f"{len(cases):6} failed: {cause or 'for other causes'}")
    return 1 - len(failures[None]) / judged if predicting else 0


def main():
    arguments = parse_arguments()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["TMPDIR"] = folder
        results = (arguments.results or Path(folder, "results.jsonl")).resolve()
        if arguments.retry:
            kept = [each for each in read_results(results).values() if each["outcome"] != "failed"]
            results.write_text("".join(json.dumps(record) + "\n" for record in kept))
        run_workers(arguments, results)
        return 0 if report(list(read_results(results).values())) >= TARGET else 1


if __name__ == "__main__":
    sys.exit(main())
