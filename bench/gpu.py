"""Times pippin on an NVIDIA GPU beside compiled PyTorch. See docs/gpu.md."""

import argparse
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from multiprocessing.synchronize import Barrier, Lock
from pathlib import Path
from typing import TYPE_CHECKING

import pippin

from bench.settings import ROOT

if TYPE_CHECKING:
    from torch import Tensor
    from torch.cuda import CUDAGraph

    from bench.workloads import Workload

FLOAT32 = "-float32"

HEADER = """\
| workload | pippin | PyTorch | speed | queued: pippin | PyTorch | speed \
| error: pippin | PyTorch | cold | warm |
|---|---|---|---|---|---|---|---|---|---|---|"""

# Prints the seconds from opening the model to its first result, once the driver has started.
START = """
import ctypes, sys, time, numpy, pippin
driver = ctypes.CDLL("libcuda.so.1")
driver.cuInit(0)
driver.cuDevicePrimaryCtxRetain(ctypes.byref(ctypes.c_void_p()), 0)
inputs = dict(numpy.load(sys.argv[2]))
start = time.perf_counter()
pippin.load(sys.argv[1], compute_units="gpu").predict(inputs)
print(time.perf_counter() - start)
"""


def model_path(folder: Path, name: str) -> Path:
    return folder / f"gpu-{name}.mlpackage"


def workload_of(name: str) -> "Workload":
    from bench.networks.encoders import SpeechEncoder, TextEncoder
    from bench.workloads import Workload, find_workload

    encoders = [
        Workload("distilbert", TextEncoder, {"x": (1, 128)}),
        Workload("distilbert-x8", TextEncoder, {"x": (8, 301)}),
        Workload("whisper-encoder", SpeechEncoder, {"x": (1, 80, 3000)}),
    ]
    return next((each for each in encoders if each.name == name), None) or find_workload(name)


def captured(call: Callable[[], "Tensor"]) -> tuple["CUDAGraph", "Tensor"]:
    """A CUDA graph of `call` and the result that it writes. It leaves a new stream current."""
    import torch

    stream = torch.cuda.Stream()  # type: ignore[no-untyped-call]
    stream.wait_stream(torch.cuda.current_stream())
    torch.cuda.set_stream(stream)
    for _ in range(3):
        call()
    graph = torch.cuda.CUDAGraph()  # type: ignore[no-untyped-call]
    with torch.cuda.graph(graph):
        return graph, call()


def seconds_per_call(call: Callable[[], object], wait: Callable[[], None], queued: int) -> float:
    """The median over a tenth of a second, waiting once for each `queued` calls."""
    samples: list[float] = []
    while len(samples) < 5 or sum(samples) < 0.1:
        start = time.perf_counter()
        for _ in range(queued):
            call()
        wait()
        samples.append(time.perf_counter() - start)
    return statistics.median(samples) / queued


def start_seconds(model: Path, inputs: Path) -> list[float]:
    """In a new process each: with empty caches, and then with pippin's filled."""
    with tempfile.TemporaryDirectory() as cache:
        variables = {**os.environ, "PIPPIN_CACHE_DIR": cache, "CUDA_CACHE_DISABLE": "1"}
        command = [sys.executable, "-c", START, str(model), str(inputs)]
        return [float(subprocess.check_output(command, env=variables)) for _ in range(2)]


def prepare(name: str, folder: Path) -> Callable[[bool], str]:
    """Converts and compiles a workload, and gives what measures it."""
    import numpy as np
    import torch

    from bench.coreml import save_coreml
    from bench.workloads import OUTPUT

    workload = workload_of(name.removesuffix(FLOAT32))
    dtype = torch.float32 if name.endswith(FLOAT32) else torch.float16
    path = model_path(folder, name)
    if not path.exists():
        save_coreml(workload, path, float16=dtype == torch.float16, arrays=True)
    torch.backends.mha.set_fastpath_enabled(True)
    torch.set_grad_enabled(False)
    torch.backends.cudnn.allow_tf32 = False
    inputs = {key: torch.from_numpy(x).to("cuda", dtype) for key, x in workload.inputs().items()}
    arrays = {key: x.cpu().numpy() for key, x in inputs.items()}
    np.savez(path.with_suffix(".npz"), allow_pickle=False, **arrays)
    module = workload.module().cuda()
    expected = module(*(x.float() for x in inputs.values()))

    torch.backends.cudnn.benchmark = True
    compiled = torch.compile(module.to(dtype), options={"freezing": True})
    graph, theirs = captured(lambda: compiled(*inputs.values()))
    stream = torch.cuda.current_stream()

    ours = torch.full(expected.shape, torch.nan, dtype=dtype, device="cuda")
    session = pippin.load(path, compute_units="gpu").session()
    session.bind(inputs, {OUTPUT: ours}, stream=stream.cuda_stream)

    def measure(with_starts: bool) -> str:
        cells = [name]
        for queued in (1, 20):
            rounds = [
                [
                    seconds_per_call(call, stream.synchronize, queued)
                    for call in (session.predict, graph.replay)
                ]
                for _ in range(3)
            ]
            own, peer = map(statistics.median, zip(*rounds, strict=True))
            cells += [f"{own * 1e3:.3f}", f"{peer * 1e3:.3f}", f"{peer / own:.2f}x"]
        cells += [
            f"{(y - expected).abs().max() / expected.abs().max():.0e}" for y in (ours, theirs)
        ]
        starts = start_seconds(path, path.with_suffix(".npz")) if with_starts else []
        cells += [f"{seconds:.2f} s" for seconds in starts] or ["", ""]
        return f"| {' | '.join(cells)} |"

    # The graph replays on the compiled module's weights.
    measure.compiled = compiled  # type: ignore[attr-defined]
    return measure


def work(name: str, arguments: argparse.Namespace, ready: Barrier, turn: Lock) -> None:
    """Workloads are prepared side by side, and then measured one at a time."""
    try:
        try:
            measure = prepare(name, arguments.folder)
        finally:
            ready.wait()
        with turn:
            print(measure(not arguments.no_starts), flush=True)
    finally:
        ready.wait()  # A process that ends would disturb the one being measured.


def main() -> None:
    from bench.workloads import STANDARD

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "names",
        nargs="*",
        default=[workload.name for workload in STANDARD],
        help=f"in float16, unless they end in {FLOAT32}",
    )
    parser.add_argument("--folder", type=Path, default=ROOT / "out/bench", help="keeps the models")
    parser.add_argument("--no-starts", action="store_true", help="leave out cold and warm starts")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    os.environ.update(OMP_NUM_THREADS="2", TORCHINDUCTOR_COMPILE_THREADS="1", TQDM_DISABLE="1")
    context = multiprocessing.get_context("spawn")
    ready, turn = context.Barrier(len(arguments.names)), context.Lock()
    workers = [
        context.Process(target=work, args=(name, arguments, ready, turn))
        for name in arguments.names
    ]
    card = next(device.name for device in pippin.devices() if device.is_gpu)
    print(f"Milliseconds on {card}\n\n{HEADER}", flush=True)
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    sys.exit(any(worker.exitcode for worker in workers))


if __name__ == "__main__":
    main()
