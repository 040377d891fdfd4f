"""What loading and refusing cost: `python -m bench.loading [NAME...]`.

Loading should grow linearly, and a refusal take at most a second and 100 MB.
"""

import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path

from bench import extremes

Writer = Callable[[Path, int], None]

# A fresh process for each model, so that its peak memory is that model's.
MEASURE = """
import sys, time, pippin
def peak(): return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) * 1024
before, start, outcome = peak(), time.process_time(), "loads"
try:
    model = pippin.load(sys.argv[1], compute_units="cpu", threads=1)
except pippin.Error as error:
    outcome = str(error).splitlines()[0].rpartition(": ")[2][:70]
print(f"{time.process_time() - start:6.2f} s {(peak() - before) / 1e6:7.1f} MB  {outcome}", end="")
"""

GROWING: dict[Writer, int] = {
    extremes.dense_chain: 100_000,
    extremes.program_chain: 100_000,
    extremes.idle_chain: 100_000,
    extremes.slice_chain: 100_000,
    extremes.transpose_chain: 100_000,
    extremes.cast_chain: 100_000,
    extremes.branches: 100_000,
    extremes.summed_branches: 100_000,
    extremes.ports: 100_000,
    extremes.stages: 9_000,
    extremes.network_loop: 1_000_000,
    extremes.loop_of_constants: 1_000_000,
    extremes.program_loop: 1_000_000,
    extremes.empty_loop: 1_000_000,
    extremes.many_loops: 1_000,
}

# Each is one past its limit in docs/limits.md.
REFUSED: dict[Writer, int] = {
    extremes.nested_pipelines: 33,
    extremes.idle_chain: 1_000_001,
    extremes.program_chain: 1_000_001,
    extremes.empty_operations: 1_000_001,
    extremes.wordy_layers: 1_000_001,
    extremes.heavy_layers: 1_000_000,
    extremes.list_loop: 100_001,
    extremes.list_loop_of_constants: 100_001,
    extremes.expanding_layers: 1_000_000,
    extremes.stages: 10_001,
    extremes.ports: 100_001,
    extremes.axes: 9,
    extremes.tiled: 2**31,
    extremes.square: 2**36 + 2**18,
    extremes.doubled_constant: 2**36 + 1,
    extremes.picture: 65_537,
    extremes.tree_nodes: 50_000_001,
    extremes.tree_scores: 100_001,
    extremes.svm_classes: 4_097,
    extremes.row_values: 2**24 + 1,
    extremes.recommender_items: 2_000_001,
    extremes.zipped_zeros: 2**26 + 1,
    extremes.manifest: 2**20 + 1,
}


def gigabyte(path: Path, count: int) -> None:
    extremes.dense_chain(path, count, 2048)


def zipped_gigabyte(path: Path, count: int) -> None:
    plain = path.with_suffix(".mlmodel")
    gigabyte(plain, count)
    with zipfile.ZipFile(path, "w") as archive:
        archive.write(plain, plain.name)
    plain.unlink()


def measure(write: Writer, count: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model")
        write(path, count)
        size = sum(file.stat().st_size for file in Path(folder).rglob("*") if file.is_file())
        command = [sys.executable, "-c", MEASURE, str(path)]
        answer = subprocess.run(command, capture_output=True, text=True, check=False)
    result = answer.stdout or f"ended with status {answer.returncode}"
    print(f"{write.__name__:<18}{count:>15,}  file {size / 1e6:6.1f} MB {result}", flush=True)


def main() -> None:
    cases = [(write, most // share) for write, most in GROWING.items() for share in (100, 10, 1)]
    for write, count in [*cases, (gigabyte, 120), (zipped_gigabyte, 120), *REFUSED.items()]:
        if write.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            measure(write, count)


if __name__ == "__main__":
    main()
