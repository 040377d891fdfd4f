"""Real models whose authors also published them in another format, which the peers run."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from bench.engines import Array, lite_rt, onnx_runtime
from bench.settings import SHARED_MODELS, Settings

Inputs = dict[str, Array]


@dataclass(frozen=True)
class Twins:
    model: str
    twin: str
    inputs: Callable[[], Inputs]
    """For the Core ML model; a uint8 array is a picture."""
    twin_inputs: Callable[[Inputs], list[Array]]
    output: str
    """The Core ML output that is the twin's first."""
    channels_last: bool = False
    """Whether the twin's is."""


def _photo(name: str, width: int, height: int) -> Callable[[], Inputs]:
    file = SHARED_MODELS / "starry-night/dog.jpg"
    return lambda: {name: np.asarray(Image.open(file).convert("RGB").resize((width, height)))}


def _noise(**shapes: tuple[int, ...]) -> Callable[[], Inputs]:
    random = np.random.default_rng(1)
    return lambda: {name: random.random(shape, np.float32) - 0.5 for name, shape in shapes.items()}


def _as_batch(inputs: Inputs) -> list[Array]:
    return [array[np.newaxis].astype(np.float32) for array in inputs.values()]


def _with_stacked_state(inputs: Inputs) -> list[Array]:
    audio, *states = inputs.values()
    return [audio, np.stack(states), np.array(16000)]


TWINS = {
    "starry-night": Twins(
        "starry-night/starry_night_640x480_025.mlmodel",
        "starry_night_640x480_025.tflite",
        _photo("image", 480, 640),
        _as_batch,
        "stylizedImage",
        channels_last=True,
    ),
    "pose-cpm": Twins(
        "pose-cpm/model.mlmodel",
        "model.tflite",
        _photo("image__0", 192, 192),
        _as_batch,
        "Convolutional_Pose_Machine__stage_5_out__0",
        channels_last=True,
    ),
    "cifar": Twins(
        "cifar/my_network.mlmodel",
        "my_network.onnx",
        _noise(my_input=(3, 32, 32)),
        _as_batch,
        "my_output",
    ),
    "basic-pitch": Twins(
        "basic-pitch/nmp.mlpackage",
        "nmp.onnx",
        _noise(input_2=(1, 43844, 1)),
        lambda inputs: [*inputs.values()],
        "Identity_2",
    ),
    "silero-vad": Twins(
        "silero-vad/silero_vad.mlmodelc",
        "silero_vad_16k_op15.onnx",
        _noise(audio_input=(1, 576), hidden_state=(1, 128), cell_state=(1, 128)),
        _with_stacked_state,
        "vad_output",
    ),
}


def export_twins(twins: Twins, folder: Path) -> None:
    """Links both models into `folder`, and writes inputs for each and the twin's result."""
    model = SHARED_MODELS / twins.model
    for file in (model, model.with_name(twins.twin)):
        (folder / f"model{file.suffix}").symlink_to(file)
    for part in ("data", "coreml"):
        (folder / part).mkdir()
    inputs = twins.inputs()
    for index, (name, array) in enumerate(inputs.items()):
        if array.dtype == np.uint8:
            Image.fromarray(array).save(folder / f"coreml/{index}.{name}.png")
        else:
            np.save(folder / f"coreml/{index}.{name}.npy", array)
    for index, array in enumerate(twins.twin_inputs(inputs)):
        np.save(folder / f"data/{index}.input.npy", array)

    engine = lite_rt if twins.twin.endswith(".tflite") else onnx_runtime
    expected = engine(folder, Settings(threads=1)).load()()
    np.save(folder / "data/expected.npy", expected)
    in_own_layout = expected.transpose(0, 3, 1, 2) if twins.channels_last else expected
    np.save(folder / f"coreml/expected.{twins.output}.npy", in_own_layout)
