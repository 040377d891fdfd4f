"""Shows how loading grows with layers, and what a 1 GB model takes: `python -m bench.loading`."""

import subprocess
import sys
import tempfile
from pathlib import Path

from coremltools.proto.Model_pb2 import Model

# A fresh process for each model, so that its peak memory is that model's.
MEASURE = """
import sys, time, pippin
def peak(): return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) * 1024
before, start = peak(), time.process_time()
model = pippin.load(sys.argv[1], compute_units="cpu", threads=1)
print(time.process_time() - start, peak() - before)
"""


def chain(layers: int, width: int) -> Model:
    """Dense layers with float32 weights, and an activation after each."""
    model = Model(specificationVersion=4, neuralNetwork={"arrayInputShapeMapping": 1})
    model.description.input.add(name="t0", type={"multiArrayType": {"shape": [1, width]}})
    model.description.output.add(name=f"t{layers}")
    dense = {"inputChannels": width, "outputChannels": width}
    first = Model().neuralNetwork.layers.add(innerProduct=dense).innerProduct
    first.weights.floatValue.extend([1 / width] * width**2)
    for i in range(layers):
        body = {"activation": {"tanh": {}}} if i % 2 else {"innerProduct": first}
        model.neuralNetwork.layers.add(name=f"l{i}", input=[f"t{i}"], output=[f"t{i + 1}"], **body)
    return model


def main() -> None:
    for layers, width in (1_000, 4), (10_000, 4), (100_000, 4), (120, 2048):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "chain.mlmodel")
            size = path.write_bytes(chain(layers, width).SerializeToString())
            answer = subprocess.check_output([sys.executable, "-c", MEASURE, path])
        seconds, memory = map(float, answer.split())
        print(f"{layers:>7} layers, {size / 1e6:7.1f} MB: {seconds:6.2f} s, {memory / 1e6:7.1f} MB")


if __name__ == "__main__":
    main()
