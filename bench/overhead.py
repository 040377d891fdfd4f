"""Times one call on a model that does next to nothing: `python -m bench.overhead`."""

import json
import subprocess
import tempfile
import timeit
from pathlib import Path

import numpy as np
import onnxruntime
import pippin
from coremltools.proto.Model_pb2 import Model
from onnx import TensorProto, helper

from bench.settings import ROOT

CALLS = 5000
ROUNDS = 9
SHAPE = [1, 4]


def coreml_relu() -> bytes:
    array = {"multiArrayType": {"shape": SHAPE, "dataType": "FLOAT32"}}
    model = Model(specificationVersion=4, neuralNetwork={"arrayInputShapeMapping": 1})
    model.description.input.add(name="x", type=array)
    model.description.output.add(name="y", type=array)
    model.neuralNetwork.layers.add(name="relu", input=["x"], output=["y"], activation={"ReLU": {}})
    return bytes(model.SerializeToString())


def onnx_relu() -> bytes:
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, SHAPE) for name in "xy")
    graph = helper.make_graph([helper.make_node("Relu", ["x"], ["y"])], "relu", [x], [y])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    return bytes(model.SerializeToString())


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "relu.mlmodel")
        path.write_bytes(coreml_relu())
        model = pippin.load(path, compute_units="cpu")
        command = [str(ROOT / "build/dev/cli/pippin"), "bench", str(path), "--json"]
        seconds = {"C++ session": json.loads(subprocess.check_output(command))["median_seconds"]}

    inputs = {"x": np.ones(SHAPE, np.float32)}
    session = model.session()
    session.bind(inputs, {"y": np.empty(SHAPE, np.float32)})
    peer = onnxruntime.InferenceSession(onnx_relu(), providers=["CPUExecutionProvider"])
    calls = {
        "Python, bound session": lambda: session.predict(),
        "Python, predict": lambda: model.predict(inputs),
        "Python, ONNX Runtime": lambda: peer.run(None, inputs),
    }
    rounds = [[timeit.timeit(call, number=CALLS) for call in calls.values()] for _ in range(ROUNDS)]
    seconds.update(zip(calls, np.median(rounds, axis=0) / CALLS, strict=True))
    for name, each in seconds.items():
        print(f"{name:<24}{each * 1e6:6.2f} us")


if __name__ == "__main__":
    main()
