"""How each engine loads a workload and predicts, each in the fastest way that it offers.

Every import is inside its loader, so that a process holds one engine alone.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.settings import Settings

Array = NDArray[Any]
Predict = Callable[[], Array]
"""Makes one prediction, and gives the first output."""


@dataclass(frozen=True)
class Prepared:
    """An engine that is imported and has its inputs, so that `load` can be timed alone."""

    load: Callable[[], Predict]
    expected: Path


def _numbered_inputs(folder: Path) -> list[Array]:
    return [np.load(file) for file in sorted((folder / "data").glob("[0-9].*.npy"))]


def pippin_python(folder: Path, settings: Settings) -> Prepared:
    import pippin
    from PIL import Image

    files, output, expected = settings.coreml_data(folder)
    inputs = {
        name: np.asarray(Image.open(file)) if file.suffix == ".png" else np.load(file)
        for name, file in files.items()
    }

    def load() -> Predict:
        model = pippin.load(
            settings.coreml_model(folder),
            compute_units="cpu",
            precision=settings.precision,
            memory_budget=settings.memory,
            threads=settings.threads,
        )
        buffers: dict[str, Array] = {}

        def predict() -> Array:
            result = model.predict(inputs, buffers)[output]
            if output not in buffers:
                # A picture comes as PIL's, which can't be written into.
                buffers[output] = (
                    np.array(result.convert("RGB")) if hasattr(result, "mode") else result
                )
            return buffers[output]

        return predict

    return Prepared(load, expected)


def onnx_runtime(folder: Path, settings: Settings) -> Prepared:
    import onnxruntime

    inputs = _numbered_inputs(folder)

    def load() -> Predict:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = settings.threads
        options.log_severity_level = 3
        session = onnxruntime.InferenceSession(
            folder / "model.onnx", options, ["CPUExecutionProvider"]
        )
        binding = session.io_binding()
        for port, array in zip(session.get_inputs(), inputs, strict=True):
            binding.bind_cpu_input(port.name, array)
        results: list[Array] = []

        def predict() -> Array:
            if results:
                session.run_with_iobinding(binding)
                return results[0]
            results.extend(
                session.run(
                    None,
                    dict(zip((port.name for port in session.get_inputs()), inputs, strict=True)),
                )
            )
            for port, array in zip(session.get_outputs(), results, strict=True):
                binding.bind_output(
                    port.name, "cpu", 0, array.dtype, array.shape, array.ctypes.data
                )
            return results[0]

        return predict

    return Prepared(load, folder / "data/expected.npy")


def open_vino(folder: Path, settings: Settings) -> Prepared:
    import sys

    # Its model converter reports each import to a server, and is not needed here.
    sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]
    import openvino

    inputs = _numbered_inputs(folder)
    config: dict[str, object] = {
        "INFERENCE_NUM_THREADS": settings.threads,
        "PERFORMANCE_HINT": "LATENCY",
    }
    # Left alone, it takes bfloat16 where the CPU has it.
    if settings.precision == "full":
        config["INFERENCE_PRECISION_HINT"] = "f32"

    def load() -> Predict:
        core = openvino.Core()
        model = core.read_model(min(folder.glob("model.onnx"), default=folder / "model.tflite"))
        if model.is_dynamic():
            model.reshape({index: list(array.shape) for index, array in enumerate(inputs)})
        request = core.compile_model(model, "CPU", config).create_infer_request()
        for index, array in enumerate(inputs):
            request.set_input_tensor(index, openvino.Tensor(array, shared_memory=array.ndim > 0))

        def predict() -> Array:
            return np.asarray(request.infer(share_outputs=True)[0])

        return predict

    return Prepared(load, folder / "data/expected.npy")


def ncnn_engine(folder: Path, settings: Settings) -> Prepared:
    import ncnn

    # ncnn has no batch axis, so the items of a batch run one by one.
    arrays = _numbered_inputs(folder)
    batched = len(arrays) == 1
    items = [[item] for item in arrays[0]] if batched else [arrays]

    def load() -> Predict:
        net = ncnn.Net()
        net.opt.num_threads = settings.threads
        for option in (
            "fp16_packed",
            "fp16_storage",
            "fp16_arithmetic",
            "bf16_storage",
            "vulkan_compute",
        ):
            setattr(net.opt, f"use_{option}", False)
        # Unrolling a 9x9 filter over a whole picture would take it 15 GB.
        net.opt.use_sgemm_convolution = not any(folder.glob("data/*.png"))
        if net.load_param(str(folder / "ncnn/model.param")) or net.load_model(
            str(folder / "ncnn/model.bin")
        ):
            raise RuntimeError("ncnn can't load the converted model")

        def run(item: list[Array]) -> Array:
            with net.create_extractor() as extractor:
                for index, array in enumerate(item):
                    extractor.input(f"in{index}", ncnn.Mat(array))
                return np.asarray(extractor.extract("out0")[1])

        return lambda: run(items[0]) if len(items) == 1 else np.stack([run(item) for item in items])

    return Prepared(load, folder / "data/expected.npy")


def lite_rt(folder: Path, settings: Settings) -> Prepared:
    from ai_edge_litert.interpreter import Interpreter

    inputs = _numbered_inputs(folder)

    def load() -> Predict:
        interpreter = Interpreter(str(folder / "model.tflite"), num_threads=settings.threads)
        interpreter.allocate_tensors()
        ports = [port["index"] for port in interpreter.get_input_details()]
        output = interpreter.get_output_details()[0]["index"]

        def predict() -> Array:
            for port, array in zip(ports, inputs, strict=True):
                interpreter.set_tensor(port, array)
            interpreter.invoke()
            return np.asarray(interpreter.get_tensor(output))

        return predict

    return Prepared(load, folder / "data/expected.npy")


ENGINES = {
    "pippin-python": pippin_python,
    "onnxruntime": onnx_runtime,
    "openvino": open_vino,
    "ncnn": ncnn_engine,
    "litert": lite_rt,
}
