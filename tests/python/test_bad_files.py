"""Files that are damaged, mistaken for models, or past the limits."""

import json
import random
import shutil
import zipfile

import numpy as np
import pippin
import pytest
from coremltools.converters.mil import Builder as mb
from coremltools.models.neural_network import NeuralNetworkBuilder
from networks import assert_close, network, noise, relu_network
from specs import branch, ensemble, leaf, scaler, spec

from bench import extremes

WEIGHTS = "Data/com.apple.CoreML/weights/weight.bin"
POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:0123\nsize 45\n"


@pytest.fixture(scope="module")
def saved_package(save_model):
    @mb.program(input_specs=[mb.TensorSpec((1, 8))])
    def program(x):
        return mb.linear(x=x, weight=noise(4, 8), name="y")

    return save_model(program)


@pytest.fixture
def package(saved_package, tmp_path):
    return shutil.copytree(saved_package, tmp_path / "Model.mlpackage")


def assert_refused(path, reason):
    with pytest.raises(pippin.ModelError, match=reason) as failure:
        pippin.load(path)
    assert path.name in str(failure.value)


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"", "empty"),
        (POINTER, "git lfs pull"),
        (b"\n\n<!DOCTYPE html><title>404</title>", "web page"),
        (b"\x08\x08\x12\x07pytorch\x3a\x02\x12\x00\x42\x02\x10\x11", "ONNX"),
        (b"\x1c\0\0\0TFL3", "TensorFlow Lite"),
        (random.Random(0).randbytes(4096), "encrypted"),
        (b"Not Found", "not a Core ML model"),
        (b"PK\x03\x04", "zip archive is cut short"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_ordinary_mistakes_are_named(tmp_path, content, reason):
    path = tmp_path / "model.mlmodel"
    path.write_bytes(content)
    assert_refused(path, reason)


def test_missing_file_and_empty_folder(tmp_path):
    assert_refused(tmp_path / "absent.mlmodel", "No such file")
    assert_refused(tmp_path, "Manifest.json")


def test_newer_specification_version(save_model):
    builder = relu_network()
    builder.spec.specificationVersion = 99
    assert_refused(save_model(builder), "version 99.*up to 10")


def test_every_truncation_is_refused(tmp_path):
    content = relu_network().spec.SerializeToString()
    path = tmp_path / "cut.mlmodel"
    for length in range(1, len(content)):
        path.write_bytes(content[:length])
        assert_refused(path, "cut short")


def test_weights_that_are_missing_or_a_pointer(package):
    (package / WEIGHTS).write_bytes(POINTER)
    assert_refused(package, "weight.bin.*git lfs pull")
    (package / WEIGHTS).unlink()
    assert_refused(package, "weight.bin' is missing")


@pytest.mark.parametrize("part", [WEIGHTS, "Data/com.apple.CoreML", "Manifest.json"])
def test_link_cannot_lead_out_of_a_package(package, tmp_path, part):
    (package / part).rename(tmp_path / "outside")
    (package / part).symlink_to(tmp_path / "outside")
    assert_refused(package, "leads out of the package")


def test_manifest_cannot_lead_out_of_a_package(package, tmp_path):
    (tmp_path / "outside.mlmodel").write_bytes(relu_network().spec.SerializeToString())
    entries = {"root": {"path": "../../outside.mlmodel"}}
    manifest = {"rootModelIdentifier": "root", "itemInfoEntries": entries}
    (package / "Manifest.json").write_text(json.dumps(manifest))
    assert_refused(package, "leads out of the package")


@pytest.mark.parametrize(
    ("top", "separator", "padding"),
    [("", "/", 0), ("Model.mlpackage/", "/", 45_000_000), ("Model.mlpackage\\", "\\", 0)],
)
def test_zipped_package_opens(package, tmp_path, top, separator, padding):
    path = tmp_path / "Model.mlpackage.zip"
    with (package / WEIGHTS).open("ab") as weights:
        weights.write(bytes(padding))
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for file in package.rglob("*"):
            archive.write(file, top + separator.join(file.relative_to(package).parts))
        archive.writestr(f"__MACOSX/{top}Manifest.json", "a shadow")
    assert_close(pippin.load(path).predict({"x": noise(1, 8)})["y"], noise(1, 8) @ noise(4, 8).T)


def test_another_way_of_zipping_is_named(package, tmp_path):
    with zipfile.ZipFile(tmp_path / "model.zip", "w", zipfile.ZIP_LZMA) as archive:
        archive.write(package / "Manifest.json", "Manifest.json")
    assert_refused(tmp_path / "model.zip", "another method than Deflate")


def test_zip_bomb_is_refused(tmp_path):
    path = tmp_path / "bomb.zip"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("model.mlmodel", bytes(70_000_000))
    assert_refused(path, "past the limit")


def test_files_of_a_zip_archive_share_its_limit(package, tmp_path):
    path = tmp_path / "bombs.zip"
    for part in (WEIGHTS, "Data/com.apple.CoreML/model.mlmodel"):
        with (package / part).open("ab") as file:
            file.write(b"\x7a\x80\x80\x80\x14" + bytes(40 << 20))  # A field that no reader knows.
    shutil.make_archive(path.with_suffix(""), "zip", package)
    assert_refused(path, "weight.bin.*past the limit")


def test_model_survives_its_file(save_model):
    builder = network({"x": (8,)}, rank5=True)
    builder.add_inner_product("dense", noise(4, 8), None, 8, 4, False, "x", "y")
    path = save_model(builder)
    model = pippin.load(path)
    path.write_bytes(b"")
    y = model.predict({"x": noise(3, 8)})["y"]
    assert_close(y.reshape(3, 4), noise(3, 8) @ noise(4, 8).T)


def small_network():
    builder = network({"x": (1, 2, 4, 4)})
    builder.add_convolution("conv", 2, 3, 3, 3, 1, 1, "same", 1, noise(3, 3, 2, 3), None, False)
    builder.nn_spec.layers[0].input[0] = "x"
    builder.add_pooling("pool", 2, 2, 2, 2, "MAX", "VALID", "out", "pooled")
    builder.add_slice_static("cut", "pooled", "cut", [0] * 4, [2] * 4, [1] * 4, [0] * 4, [0] * 4)
    builder.add_transpose("turn", [0, 3, 1, 2], "cut", "y")
    return builder.spec, (1, 2, 4, 4)


def small_pipeline():
    nodes = [branch(0, 0, "LessThan", 1, 0.5, (1, 2)), leaf(0, 1, {0: 1}), leaf(0, 2, {0: 2})]
    stages = [
        spec({"x": (3,)}, {"t": (2,)}, arrayFeatureExtractor={"extractIndex": [2, 1]}),
        spec({"t": (2,)}, {"y": float}, treeEnsembleRegressor=ensemble(nodes, [0])),
    ]
    return spec({"x": (3,)}, {"y": float}, pipeline={"models": stages}), (3,)


@pytest.mark.parametrize("kind", ["network", "pipeline", "program"])
def test_mutated_models_run_or_are_refused(package, kind):
    path = package / "Data/com.apple.CoreML/model.mlmodel"
    content, shape = path.read_bytes(), (1, 8)
    if kind != "program":
        model, shape = small_network() if kind == "network" else small_pipeline()
        content = model.SerializeToString()
    rng, outcomes = random.Random(0), set()
    for _ in range(1500):
        mutated = bytearray(content)
        mutated[rng.randrange(len(content))] = rng.choice([0, 1, 2, 127, 255, rng.randrange(256)])
        path.write_bytes(mutated)
        try:
            model = pippin.load(package, compute_units="cpu", memory_budget="50MB", threads=1)
            model.predict({"x": noise(*shape)})
            outcomes.add("ran")
        except pippin.Error:
            outcomes.add("refused")
    assert outcomes == {"ran", "refused"}


def nested_pipelines():
    model = scaler("x", "y", 1)
    for _ in range(33):
        model = spec({"x": float}, {"y": float}, pipeline={"models": [model]})
    return model


def nested_loops():
    builder = inner = relu_network()
    for _ in range(33):
        inner = NeuralNetworkBuilder(
            nn_spec=inner.add_loop("loop", max_iterations=1).loop.bodyNetwork
        )
    return builder


def too_many_layers():
    builder = relu_network()
    builder.nn_spec.MergeFromString(b"\x0a\x00" * 1_000_000)
    return builder


def huge_picture():
    builder = relu_network()
    builder.spec.description.input[0].type.imageType.width = 70_000
    return builder


def huge_tensor():
    builder = network({"x": (1, 1)})
    builder.add_tile("tile", "x", "y", [2**30, 2**30])
    return builder


def weights_too_short():
    builder = network({"x": (2,)})
    builder.add_inner_product("dense", np.ones((2, 2)), None, 2, 2, False, "x", "y")
    builder.nn_spec.layers[0].innerProduct.outputChannels = 2**30
    return builder


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (nested_pipelines, "nested past the limit of 32"),
        (nested_loops, "nested past the limit of 32"),
        (too_many_layers, "limit of 1000000 layers"),
        (huge_picture, "limit is 65536"),
        (huge_tensor, "past the limit of 68719476736 elements"),
        (lambda: relu_network((1,) * 9), "9 axes"),
        (weights_too_short, "'dense'.*the file has 4"),
    ],
)
def test_limits(save_model, make, reason):
    assert_refused(save_model(make()), reason)


@pytest.mark.parametrize(
    ("write", "count", "reason"),
    [
        (extremes.empty_operations, 1_000_001, "limit of 1000000 layers"),
        (extremes.empty_statements, 1_000_001, "limit of 1000000 layers"),
        (extremes.list_loop, 100_001, "limit of 100000 layers"),
        (extremes.list_loop_of_constants, 30_000, "limit of 100000 layers"),
        (extremes.expanding_layers, 100_000, "tensors for 7 layers"),
        (extremes.doubled_constant, 2**37, "more than 68719476736 elements"),
        (extremes.tree_scores, 100_001, "limit is 100000"),
        (extremes.svm_classes, 4_097, "2 to 4096"),
        (extremes.row_values, 2**24 + 1, "limit of 16777216"),
        (extremes.recommender_items, 2_000_001, "outside 0..1999999"),
        (extremes.manifest, 2**20 + 1, "limit of 1048576 bytes"),
    ],
)
def test_counts_past_a_limit(tmp_path, write, count, reason):
    write(tmp_path / "model", count)
    assert_refused(tmp_path / "model", reason)


@pytest.mark.parametrize(
    ("write", "count", "expected"),
    [
        (extremes.cast_chain, 200_000, lambda x: x + 1),
        (extremes.doubled_constant, 2**23, lambda x: x + 2**23),
        (extremes.summed_range, 2**21, lambda x: x + 2**20),
        (extremes.program_loop, 200_000, lambda x: x + 200_000),
        (extremes.list_loop, 6_000, np.sin),
        (extremes.empty_loop, 200_000, np.tanh),
        (extremes.network_loop, 50_000, lambda x: x + 50_000),
        (extremes.loop_of_constants, 2_000, lambda x: x + 2_000),
        (extremes.stages, 300, lambda x: x + 300),
        (extremes.branches, 600, lambda x: np.tile(np.tanh(x), 600)),
    ],
)
def test_long_and_wide_models(tmp_path, write, count, expected):
    write(tmp_path / "model", count)
    x = np.float32([1, -2, 3, 4])
    assert_close(pippin.load(tmp_path / "model").predict({"x": x})["y"], expected(x), 1e-6)


def test_a_count_past_the_limit_of_turns_is_stopped(tmp_path):
    extremes.empty_loop(tmp_path / "model", 2**62)
    model = pippin.load(tmp_path / "model", compute_units="cpu")
    with pytest.raises(pippin.InputError, match="not ended after 1000000 turns"):
        model.predict({"x": noise(4)})


def test_a_loop_whose_condition_always_holds_is_stopped(tmp_path):
    test = "(fp32 v) { bool t = const()[val = bool(true)]; } -> (t);"
    loop = f"fp32 y = while_loop(loop_vars = x) {{ {test} (fp32 v) {{ }} -> (v); }};"
    extremes.save_program(tmp_path / "model", [loop])
    model = pippin.load(tmp_path / "model", compute_units="cpu")
    answers = iter([True] * 20)
    with pytest.raises(pippin.Cancelled):
        model.predict({"x": noise(4)}, progress=lambda _: next(answers, False))
    with pytest.raises(pippin.InputError, match="not ended after 1000000 turns"):
        model.predict({"x": noise(4)})


@pytest.mark.parametrize("write", [extremes.doubled_constant, extremes.summed_range])
def test_computed_constants_keep_to_the_budget(tmp_path, write):
    write(tmp_path / "model", 2**30)
    with pytest.raises(pippin.MemoryError, match="budget"):
        pippin.load(tmp_path / "model", compute_units="cpu", memory_budget="50MB")
