"""Real ML Programs against their twins."""

import numpy as np
import onnxruntime
import pippin
import pytest
from numpy.testing import assert_allclose


def chirp(samples, rate):
    """A rising, pulsing tone with overtones."""
    time = np.arange(samples) / rate
    phase = 2 * np.pi * (130 * time + 20 * time**2)
    tone = sum(np.sin(k * phase) / k for k in range(1, 20))
    noise = np.random.default_rng(0).normal(0, 0.01, samples)
    return np.float32(0.2 * tone * np.sin(4 * np.pi * time) ** 2 + noise)


def test_basic_pitch(shared_models):
    folder = shared_models / "basic-pitch"
    audio = chirp(43844, 22050).reshape(1, -1, 1)
    twin = onnxruntime.InferenceSession(folder / "nmp.onnx")
    names = [f"StatefulPartitionedCall:{i}" for i in range(3)]
    expected = twin.run(names, {twin.get_inputs()[0].name: audio})
    outputs = pippin.load(folder / "nmp.mlpackage").predict({"input_2": audio})
    for name, values in zip(["Identity", "Identity_1", "Identity_2"], expected, strict=True):
        assert_allclose(outputs[name], values, atol=1e-3)


def windows():
    return np.lib.stride_tricks.sliding_window_view(chirp(16000, 16000), 576)[::512, None]


def voice_activity(path):
    model = pippin.load(path)
    hidden = cell = np.zeros((1, 128), np.float32)
    scores = []
    for window in windows():
        out = model.predict({"audio_input": window, "hidden_state": hidden, "cell_state": cell})
        hidden, cell = out["new_hidden_state"], out["new_cell_state"]
        scores.append(out["vad_output"].item())
    return np.array(scores)


@pytest.mark.parametrize(
    ("path", "mean_square"),
    [
        ("silero-vad/silero_vad.mlmodelc", 1e-5),
        ("silero-vad-quantized/unified_int8.mlpackage", 1e-3),
        ("silero-vad-quantized/unified_palette_4bit.mlpackage", 5e-2),
    ],
)
def test_silero(shared_models, path, mean_square):
    twin = onnxruntime.InferenceSession(shared_models / "silero-vad/silero_vad_16k_op15.onnx")
    state = np.zeros((2, 1, 128), np.float32)
    expected = []
    for window in windows():
        score, state = twin.run(None, {"input": window, "state": state, "sr": np.array(16000)})
        expected.append(score.item())
    assert np.ptp(expected) > 0.3
    assert np.mean((voice_activity(shared_models / path) - expected) ** 2) < mean_square


def test_dtln_treats_each_of_a_batch_alike(shared_models):
    model = pippin.load(shared_models / "dtln/DTLN_AEC_128_Part1.mlpackage")
    random = np.random.default_rng(0)
    shapes = {"mic_magnitude": (1, 257), "lpb_magnitude": (1, 257), "states_in": (2, 128, 2)}
    inputs = {name: random.random((1, *shape), np.float32) for name, shape in shapes.items()}
    single = model.predict(inputs)
    mask = single["Identity"]
    assert (mask.shape, single["Identity_1"].shape) == ((1, 1, 257), (1, 2, 128, 2))
    assert 0 <= mask.min() < mask.max() <= 1
    double = model.predict({name: x.repeat(2, axis=0) for name, x in inputs.items()})
    for name, values in single.items():
        assert_allclose(double[name], values.repeat(2, axis=0), atol=1e-5)


def test_missing_weights_are_named(shared_models):
    with pytest.raises(pippin.ModelError, match=r"weight\.bin"):
        pippin.load(shared_models / "refuse-missing-weights/short.mlpackage")
