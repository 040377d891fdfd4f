"""Feature transforms, and the models that hold other models."""

import numpy as np
import pippin
import pytest
from networks import relu_network
from specs import scaler, spec

WORDS = {"vector": ["a", "c", "b"]}
NAN = float("nan")
TO_NUMBERS = {"stringToInt64Map": {"map": {"a": 1, "b": 2}}}
TRANSFORMS = [
    ("scaler", {"shiftValue": [1, 2], "scaleValue": [10]}, (2,), (2,), [1, 1], [20, 30]),
    ("scaler", {"scaleValue": [0.5]}, int, int, 8, 4),
    ("normalizer", {"normType": "L2"}, (2,), (2,), [3, -4], [0.6, -0.8]),
    ("normalizer", {"normType": "L1"}, (2,), (2,), [3, -1], [0.75, -0.25]),
    ("normalizer", {"normType": "LMax"}, (2,), (2,), [2, 4], [0.5, 1]),
    ("normalizer", {"normType": "L2"}, (2,), (2,), [0, 0], [0, 0]),
    ("arrayFeatureExtractor", {"extractIndex": [2, 0]}, (3,), (2,), [5, 6, 7], [7, 5]),
    ("arrayFeatureExtractor", {"extractIndex": [1]}, (3,), int, [5, 6, 7], 6),
    ("imputer", {"imputedDoubleArray": {"vector": [8, 9]}}, (2,), (2,), [1, NAN], [1, 9]),
    ("imputer", {"imputedInt64Value": 7, "replaceInt64Value": -1}, int, int, -1, 7),
    ("imputer", {"imputedStringValue": "n/a", "replaceStringValue": ""}, str, str, "", "n/a"),
    (
        "imputer",
        {"imputedStringDictionary": {"map": {"a": 1, "b": 2}}},
        {str: float},
        {str: float},
        {"b": NAN, "c": 5},
        {"a": 1, "b": 2, "c": 5},
    ),
    ("oneHotEncoder", {"stringCategories": WORDS}, str, (3,), "b", [0, 0, 1]),
    ("oneHotEncoder", {"stringCategories": WORDS, "handleUnknown": 1}, str, (3,), "z", [0, 0, 0]),
    ("oneHotEncoder", {"int64Categories": {"vector": [9, 4]}}, int, {int: float}, 4, {1: 1}),
    ("dictVectorizer", {"stringToIndex": WORDS}, {str: float}, (3,), {"c": 8, "z": 1}, [0, 8, 0]),
    ("dictVectorizer", {"stringToIndex": WORDS}, {str: float}, {int: float}, {"b": 8}, {2: 8}),
    ("dictVectorizer", {"int64ToIndex": {"vector": [7, 5]}}, {str: float}, (2,), {5: 8}, [0, 8]),
    ("categoricalMapping", TO_NUMBERS, str, int, "b", 2),
    ("categoricalMapping", dict(TO_NUMBERS, int64Value=0), [str], [int], ["b", "z"], [2, 0]),
    ("categoricalMapping", {"int64ToStringMap": {"map": {2**60: "x"}}}, int, str, 2**60, "x"),
    ("classConfidenceThresholding", {}, (2,), (2, 2), [0.25, 0.5], [[0.25, 0.5], [1, 1]]),
    ("identity", {}, [str], [str], ["é", ""], ["é", ""]),
]


@pytest.mark.parametrize(("kind", "body", "takes", "gives", "x", "expected"), TRANSFORMS)
def test_transform(load_model, kind, body, takes, gives, x, expected):
    y = load_model(spec({"x": takes}, {"y": gives}, **{kind: body})).predict({"x": x})["y"]
    assert (y.tolist() if isinstance(gives, tuple) else y) == expected


@pytest.mark.parametrize(
    ("kind", "body", "takes", "gives", "x", "reason"),
    [
        ("oneHotEncoder", {"stringCategories": WORDS}, str, (3,), "z", "'x' is 'z'"),
        ("categoricalMapping", TO_NUMBERS, str, int, "z", "'x' is 'z'"),
        ("scaler", {"scaleValue": [0.5]}, int, int, 3, "'y' is an integer.*1.5"),
    ],
)
def test_value_that_a_transform_cannot_take(load_model, kind, body, takes, gives, x, reason):
    with pytest.raises(pippin.InputError, match=reason):
        load_model(spec({"x": takes}, {"y": gives}, **{kind: body})).predict({"x": x})


def test_vectorizer_joins_in_its_own_order(load_model):
    sizes = {"sparse": 3, "a b.c[0]": 1, "0": 2}
    parts = [{"inputColumn": name, "inputDimensions": size} for name, size in sizes.items()]
    inputs = {"0": (2,), "a b.c[0]": int, "sparse": {int: float}}
    model = load_model(spec(inputs, {"y": (6,)}, featureVectorizer={"inputList": parts}))
    row = {"0": [1, 2], "a b.c[0]": 3, "sparse": {2: 4}}
    assert model.predict(row)["y"].tolist() == [0, 0, 4, 3, 1, 2]
    with pytest.raises(pippin.InputError, match="'sparse' has the key 3"):
        model.predict({**row, "sparse": {3: 1}})


def test_nested_pipeline_keeps_its_names_to_itself(load_model):
    stages = [scaler("x", "t", 10), scaler("t", "a", 10)]
    inner = spec({"x": float}, {"a": float}, pipeline={"models": stages})
    stages = [scaler("x", "t", 2), inner, scaler("t", "b", 3)]
    model = load_model(spec({"x": float}, {"a": float, "b": float}, pipeline={"models": stages}))
    assert model.predict({"x": 1}) == {"a": 100, "b": 6}


def test_pipeline_of_a_network_and_a_transform(load_model):
    total = spec({"y": (3,)}, {"z": float}, glmRegressor={"weights": [{"value": [1, 1, 1]}]})
    stages = {"models": [relu_network((3,)).spec, total], "names": ["network", "total"]}
    inputs = {"x": (3,), "unused": float}
    model = load_model(
        spec(inputs, {"z": float}, ["unused"], pipelineRegressor={"pipeline": stages})
    )
    assert model.predict({"x": [-1, 2, 3]}) == {"z": 5}
    assert {"relu", "total"} <= {layer for step in model.plan().steps for layer in step.layers}


def suppression(count=None, **fields):
    inputs = {"scores": (), "boxes": (), "iou": float, "least": float}
    shapes = ((count, 2), (count, 4)) if count else ((), ())
    names = {
        "confidenceInputFeatureName": "scores",
        "coordinatesInputFeatureName": "boxes",
        "iouThresholdInputFeatureName": "iou",
        "confidenceThresholdInputFeatureName": "least",
        "confidenceOutputFeatureName": "kept",
        "coordinatesOutputFeatureName": "places",
    }
    body = dict(names, iouThreshold=0.5, confidenceThreshold=0.2, **fields)
    outputs = dict(zip(["kept", "places"], shapes, strict=True))
    return spec(inputs, outputs, ["iou", "least"], nonMaximumSuppression=body)


# The first two overlap by 0.6 of their union.
BOXES = np.array([[2, 2, 4, 4], [3, 2, 4, 4], [20, 20, 4, 4], [40, 40, 4, 4]], float)
SCORES = np.array([[0.6, 0], [0.1, 0.8], [0.3, 0], [0.1, 0.1]])


@pytest.mark.parametrize(
    ("fields", "thresholds", "kept"),
    [
        ({}, {}, [1, 2]),
        ({"pickTop": {"perClass": True}}, {}, [1, 0, 2]),
        ({}, {"iou": 0.7, "least": 0.5}, [1, 0]),
        ({}, {"least": 0.9}, []),
        ({"count": 1}, {}, [1]),
    ],
)
def test_suppression_model(load_model, fields, thresholds, kept):
    y = load_model(suppression(**fields)).predict({"scores": SCORES, "boxes": BOXES, **thresholds})
    np.testing.assert_array_equal(y["kept"], SCORES[kept])
    np.testing.assert_array_equal(y["places"], BOXES[kept])


def test_suppression_pads_to_a_fixed_shape(load_model):
    y = load_model(suppression(3)).predict({"scores": SCORES, "boxes": BOXES})
    assert y["kept"].tolist() == [[0.1, 0.8], [0.3, 0], [0, 0]]


def link(name, search=""):
    names = {
        "linkedModelFileName": {"defaultValue": name},
        "linkedModelSearchPath": {"defaultValue": search},
    }
    return spec({"x": float}, {"y": float}, linkedModel={"linkedModelFile": names})


def write(path, model):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(model.SerializeToString())
    return path


@pytest.mark.parametrize("search", ["nowhere:parts", "$BUNDLE_MAIN/parts"])
def test_linked_model(tmp_path, search):
    write(tmp_path / "parts/triple.mlmodel", scaler("x", "y", 3))
    path = write(tmp_path / "main.mlmodel", link("triple.mlmodelc", search))
    assert pippin.load(path).predict({"x": 2}) == {"y": 6}


def test_link_stays_below_the_models_folder(tmp_path):
    write(tmp_path / "triple.mlmodel", scaler("x", "y", 3))
    path = write(tmp_path / "own/main.mlmodel", link("triple.mlmodel", f"..:{tmp_path}"))
    with pytest.raises(pippin.ModelError, match=r"'triple\.mlmodel' is not in"):
        pippin.load(path)


def test_links_in_a_circle(tmp_path):
    write(tmp_path / "b.mlmodel", link("a.mlmodel"))
    with pytest.raises(pippin.ModelError, match="nested past the limit"):
        pippin.load(write(tmp_path / "a.mlmodel", link("b.mlmodel")))


def test_custom_model(load_model):
    def shift(inputs, outputs, parameters):
        outputs[0][...] = inputs[0].sum() + parameters["by"]

    body = {"className": "Total", "parameters": {"by": {"intValue": 10}}}
    model = spec({"x": (3,)}, {"y": float}, customModel=body)
    assert load_model(model, custom_layers={"Total": shift}).predict({"x": [1, 2, 3]}) == {"y": 16}
    with pytest.raises(pippin.UnsupportedError, match="Total"):
        load_model(model)


@pytest.mark.parametrize("kind", ["textClassifier", "wordTagger", "gazetteer", "wordEmbedding"])
def test_model_in_apples_system_is_described_but_refused(save_model, kind):
    stages = {"models": [spec({"x": str}, {"y": str}, **{kind: {}})], "names": ["words"]}
    path = save_model(spec({"x": str}, {"y": str}, pipeline=stages))
    with pytest.raises(pippin.UnsupportedError, match=f"'words' .{kind}.*Apple's operating system"):
        pippin.load(path)
    inspection = pippin.inspect(path)
    assert [layer.kind for layer in inspection.description.layers] == [kind]
    assert len(inspection.problems) == 1
