"""Times swish as a custom layer beside the built-in operation, on the CPU, in turns."""

import statistics
import tempfile
from pathlib import Path
from time import perf_counter

import numpy as np
import pippin
from coremltools.models import datatypes
from coremltools.models.neural_network import NeuralNetworkBuilder
from coremltools.proto.NeuralNetwork_pb2 import CustomLayerParams

from bench.coreml import save_coreml
from bench.workloads import WORKLOADS
from examples.swish.swish import LEVELS

TURNS = 100


def save_with_custom_layer(shape: tuple[int, ...], path: Path) -> None:
    builder = NeuralNetworkBuilder(
        [("x", datatypes.Array(*shape))],
        [("y", None)],
        disable_rank5_shape_mapping=True,
        use_float_arraytype=True,
    )
    layer = CustomLayerParams(className="Swish", parameters={"beta": {"doubleValue": 1}})
    builder.add_custom("swish", ["x"], ["y"], layer)
    path.write_bytes(builder.spec.SerializeToString())


def main() -> None:
    workload = WORKLOADS["swish"]
    with tempfile.TemporaryDirectory() as folder:
        built_in, custom = Path(folder, "built-in.mlpackage"), Path(folder, "custom.mlmodel")
        save_coreml(workload, built_in)
        save_with_custom_layer(workload.shapes["x"], custom)
        models = {"built in": pippin.load(built_in, compute_units="cpu")}
        for level in ("an expression", "a CPU function"):
            models[level] = pippin.load(
                custom, compute_units="cpu", custom_layers={"Swish": LEVELS[level]}
            )

    inputs = workload.inputs()
    outputs = {"y": np.empty_like(inputs["x"])}
    times: dict[str, list[float]] = {name: [] for name in models}
    for _ in range(TURNS):
        for name, model in models.items():
            start = perf_counter()
            model.predict(inputs, outputs)
            times[name].append(perf_counter() - start)
    for name, taken in times.items():
        print(f"{name:16} {statistics.median(taken) * 1e3:.3f} ms")


if __name__ == "__main__":
    main()
