"""Published NeuralNetwork, pipeline and classical models, against their twins and known answers."""

import csv
import itertools
import json

import numpy as np
import onnxruntime
import pippin
import pytest
from ai_edge_litert.interpreter import Interpreter
from networks import assert_close
from PIL import Image
from torch_network import run_in_pytorch


@pytest.fixture
def dog(shared_models):
    picture = Image.open(shared_models / "starry-night/dog.jpg").convert("RGB")
    return lambda width, height: picture.resize((width, height), Image.Resampling.BILINEAR)


def run_tflite(path, x):
    twin = Interpreter(str(path), num_threads=1)
    twin.allocate_tensors()
    twin.set_tensor(twin.get_input_details()[0]["index"], np.asarray(x, np.float32)[None])
    twin.invoke()
    return [twin.get_tensor(output["index"])[0] for output in twin.get_output_details()]


def planes(picture):
    return np.asarray(picture, np.float32).transpose(2, 0, 1)


def test_starry_night_agrees_with_its_twin(shared_models, dog):
    stem = shared_models / "starry-night/starry_night_640x480_025"
    y = pippin.load(stem.with_suffix(".mlmodel")).predict({"image": dog(480, 640)})
    (twin,) = run_tflite(stem.with_suffix(".tflite"), dog(480, 640))
    assert np.abs(np.asarray(y["stylizedImage"].convert("RGB")) - twin.clip(0, 255)).max() < 0.6


def test_quantized_starry_night_takes_any_size(shared_models, dog):
    path = shared_models / "starry-night/starry_night_640x480_small_a03_q8.mlmodel"
    model = pippin.load(path)
    for size in (100, 160), (322, 241):
        y = model.predict({"image": dog(*size)})["stylizedImage"].convert("RGB")
        assert np.abs(planes(y) - run_in_pytorch(path, planes(dog(*size))).clip(0, 255)).max() < 0.6


@pytest.mark.parametrize(
    ("name", "side"), [("anime_noise1_model", 142), ("up_anime_scale2x_model", 156)]
)
def test_waifu2x_agrees_with_pytorch(shared_models, dog, name, side):
    path = shared_models / f"waifu2x/{name}.mlmodel"
    x = planes(dog(side, side)) / 255
    assert_close(pippin.load(path).predict({"input": x})["conv7"], run_in_pytorch(path, x), 1e-4)


def test_squeezenet_knows_the_dog(shared_models, dog):
    model = pippin.load(shared_models / "squeezenet/SqueezeNetFP16.mlmodel")
    y = model.predict({"image": dog(227, 227)})
    assert y["classLabel"] == "Labrador retriever"
    assert y["classLabelProbs"]["Labrador retriever"] == pytest.approx(0.95, abs=0.01)


def test_deeplab_finds_the_dog(shared_models, dog):
    model = pippin.load(shared_models / "deeplab/DeepLabV3Int8LUT.mlmodel")
    y = model.predict({"image": dog(513, 513)})["semanticPredictions"]
    assert (y.shape, y.dtype) == ((513, 513), np.int32)
    background, dog_class = 0, 12  # In PASCAL VOC.
    assert set(np.bincount(y.ravel()).argsort()[-2:]) == {background, dog_class}


@pytest.mark.parametrize("name", ["my_network", "my_network_image"])
def test_cifar_agrees_with_its_twin(shared_models, name):
    picture = Image.open(shared_models / "cifar/dog.png").convert("RGB")
    x = planes(picture) / 255
    twin = onnxruntime.InferenceSession(shared_models / "cifar/my_network.onnx")
    (expected,) = twin.run(None, {twin.get_inputs()[0].name: x[None]})
    model = pippin.load(shared_models / f"cifar/{name}.mlmodel")
    y = model.predict({"my_input": picture if "image" in name else x})["my_output"]
    assert y.argmax() == 5
    assert_close(y.ravel(), expected.ravel(), 1e-4)


def test_cifar_with_its_own_batch_norms_agrees_with_pytorch(shared_models):
    path = shared_models / "cifar/my_network_image_ct4.mlmodel"
    picture = Image.open(shared_models / "cifar/dog.png").convert("RGB")
    y = pippin.load(path).predict({"my_input": picture})["my_output"]
    assert y.argmax() == 5
    assert_close(y[0], run_in_pytorch(path, planes(picture)), 1e-4)


def test_pose_agrees_with_its_twin(shared_models, dog):
    model = pippin.load(shared_models / "pose-cpm/model.mlmodel")
    (y,) = model.predict({"image__0": dog(192, 192)}).values()
    (twin,) = run_tflite(shared_models / "pose-cpm/model.tflite", dog(192, 192))
    assert_close(y, twin.transpose(2, 0, 1), 1e-3)


def test_image2image_returns_its_input(shared_models, dog):
    model = pippin.load(shared_models / "image2image/Image2Image.mlmodel")
    y = model.predict({"image": dog(256, 256)})["generatedImage"]
    np.testing.assert_array_equal(y.convert("RGB"), dog(256, 256))


def test_gestures_score_as_in_pytorch(shared_models):
    model = pippin.load(shared_models / "gesture/GestureClassifier.mlmodel")
    names = ["rest_it", "drive_it", "shake_it", "chop_it"]
    right = []
    for path in (shared_models / "gesture").glob("*.csv"):
        rows = list(csv.reader(path.read_text().splitlines()))
        for _, recording in itertools.groupby(rows, lambda row: row[0]):
            table = np.array([row[1:] for row in recording], float)
            state = {}
            for window in table[: len(table) // 20 * 20].reshape(-1, 1, 20, 13):
                y = model.predict({"features": window[..., [4, 5, 6, 10, 11, 12]], **state})
                state = {"hiddenIn": y["hiddenOut"], "cellIn": y["cellOut"]}
                right.append(y["activity"] == names[int(window[0, 0, 0])])
    assert (sum(right), len(right)) == (579, 624)


def test_encoder_gives_the_same_state_whole_and_step_by_step(shared_models):
    model = pippin.load(shared_models / "es2en/Es2EnCharEncoder16Bit.mlmodel")
    positions = json.loads((shared_models / "es2en/esCharToInt.json").read_text())
    steps = np.eye(101)[[positions[letter] for letter in "Hola mundo"]]
    state = {}
    for step in steps:
        y = model.predict({"encodedSeq": step, **state})
        state = {f"encoder_lstm_{part}_in": y[f"encoder_lstm_{part}_out"] for part in "hc"}
    whole = model.predict({"encodedSeq": steps[:, None]})
    assert np.abs(whole["encoder_lstm_h_out"]).max() > 0
    assert_close(whole["encoder_lstm_h_out"], state["encoder_lstm_h_in"])


def test_face_detector_scores_agree_with_its_twin(shared_models, dog):
    model = pippin.load(shared_models / "blazeface/blazeface_pipeline.mlmodel")
    picture = dog(128, 128)
    twin = shared_models / "blazeface/face_detection_front.tflite"
    _, logits = run_tflite(twin, np.asarray(picture) / 127.5 - 1)
    scores = np.sort(1 / (1 + np.exp(-logits.ravel().clip(-50))))[::-1]
    least = float(scores[9:11].mean())
    every = model.predict({"input_image": picture, "iouThreshold": 1, "confidenceThreshold": least})
    assert_close(every["confidence"], scores[:10, None], 1e-3)
    fewer = model.predict({"input_image": picture, "confidenceThreshold": least})
    assert 0 < len(fewer["coordinates"]) < 10


@pytest.mark.parametrize(("name", "expected"), [("DecisionTree", 263), ("RandomForest", 271)])
def test_trees_score_as_in_scikit_learn(shared_models, name, expected):
    model = pippin.load(shared_models / f"trees/{name}.mlmodel")
    lines = (shared_models / "trees/data_test.csv").read_text().splitlines()
    rows = list(csv.DictReader(lines, delimiter="\t"))
    table = {
        feature.name: np.array(
            [{"True": 1, "False": 0}.get(v := row[feature.name], v) for row in rows], float
        )
        for feature in model.description.inputs
    }
    labels = [model.predict({k: v[i] for k, v in table.items()})["label"] for i in range(len(rows))]
    assert sum(label == row["label"] for label, row in zip(labels, rows, strict=True)) == expected
    assert list(model.predict_table(table)["label"]) == labels


@pytest.mark.parametrize(
    ("text", "label"),
    [
        ("the coach said the team will win the cup match after injury", "Sports"),
        ("new software lets users search the internet on mobile computers", "Technology"),
    ],
)
def test_document_classifier(shared_models, text, label):
    model = pippin.load(shared_models / "document-classifier/DocumentClassification.mlmodel")
    y = model.predict({"input": dict.fromkeys([*text.split(), "zzzunheardof"], 1)})
    assert y["classLabel"] == label
    assert sum(y["classProbability"].values()) == pytest.approx(1)


@pytest.mark.parametrize(
    ("path", "reason"),
    [
        ("refuse-vision-features/NSFW.mlmodel", "visionFeaturePrint.*Apple's operating system"),
        ("refuse-missing-weights/short.mlpackage", "weights/weight.bin' is missing"),
        ("refuse-espresso/test_identity.mlmodelc", "espresso.*use the .mlmodel"),
        ("custom-layer/NeuralMcNeuralNet.mlmodel", "Swish"),
    ],
)
def test_refusals(shared_models, path, reason):
    with pytest.raises(pippin.ModelError, match=reason):
        pippin.load(shared_models / path)
