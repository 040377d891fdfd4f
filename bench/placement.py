"""Times `auto` beside both orders, on data in host memory. See docs/gpu.md."""

import argparse
import statistics
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pippin
from coremltools.models import datatypes
from coremltools.models.neural_network import NeuralNetworkBuilder
from coremltools.proto import NeuralNetwork_pb2
from pippin.options import ComputeUnits

from bench.coreml import save_coreml
from bench.gpu import model_path, seconds_per_call
from bench.settings import ROOT
from bench.workloads import STANDARD, WORKLOADS

SWISH = {"Swish": "x * sigmoid(x)"}
SWISH_SHAPES = [
    (1, 8, 32, 32),
    (1, 500_000, 1, 1),
    (1, 50, 100, 100),
    (1, 64, 256, 256),
    (1, 96, 256, 256),
]


def models(names: list[str], folder: Path) -> Iterator[Path]:
    for shape in SWISH_SHAPES:
        builder = NeuralNetworkBuilder(
            [("x", datatypes.Array(*shape))],
            [("y", None)],
            disable_rank5_shape_mapping=True,
            use_float_arraytype=True,
        )
        builder.add_custom(
            "swish", ["x"], ["y"], NeuralNetwork_pb2.CustomLayerParams(className="Swish")
        )
        path = folder / f"custom-swish-{'x'.join(map(str, shape))}.mlmodel"
        path.write_bytes(builder.spec.SerializeToString())
        yield path
    for name in names:
        path = model_path(folder, name)
        if not path.exists():
            save_coreml(WORKLOADS[name], path, float16=True, arrays=True)
        yield path


def row(path: Path) -> str:
    random = np.random.default_rng(0)
    orders: tuple[ComputeUnits, ...] = ("cpu", "gpu", "auto")
    loaded = [pippin.load(path, compute_units=order, custom_layers=SWISH) for order in orders]
    inputs = {
        feature.name: np.asarray(random.standard_normal(feature.shape), feature.dtype)
        for feature in loaded[0].description.inputs
    }
    calls = [partial(model.predict, inputs, model.predict(inputs)) for model in loaded]
    rounds = [[seconds_per_call(call, lambda: None, 1) for call in calls] for _ in range(3)]
    cpu, gpu, auto = map(statistics.median, zip(*rounds, strict=True))
    devices = " + ".join(sorted({step.device for step in loaded[2].plan().steps}))
    times = " | ".join(f"{seconds * 1e3:.3f}" for seconds in (cpu, gpu, auto))
    return f"| {path.stem} | {times} | {devices} | {auto / min(cpu, gpu):.2f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[workload.name for workload in STANDARD])
    parser.add_argument("--folder", type=Path, default=ROOT / "out/bench", help="keeps the models")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    print("| model | cpu, ms | gpu | auto | took | over the faster |\n|---|---|---|---|---|---|")
    for path in models(arguments.names, arguments.folder):
        print(row(path), flush=True)


if __name__ == "__main__":
    main()
