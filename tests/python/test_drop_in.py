"""coremltools' own API, after `pippin.coremltools.enable()`."""

import os
import subprocess
import sys
from pathlib import Path

import coremltools as ct
import numpy as np
import pippin
import pytest
import small_models
from coremltools.models import CompiledMLModel, MLModel
from coremltools.models.compute_device import MLComputeDevice, MLCPUComputeDevice
from coremltools.models.compute_plan import MLComputePlan, MLModelStructure
from coremltools.models.model import MLModelAsset
from coremltools.models.utils import compile_model
from numpy.testing import assert_array_equal
from PIL import Image

WEIGHTS = np.arange(64.0).reshape(16, 4)
ONES = {"x": np.ones((1, 4))}
SUMS = [WEIGHTS.sum(1)]


@pytest.fixture(scope="module", autouse=True)
def _enabled():
    pippin.coremltools.enable()


@pytest.fixture(scope="module")
def package(save_model):
    return str(save_model(small_models.affine_program(WEIGHTS)))


def test_a_converted_model_predicts_and_is_counted():
    model = ct.convert(small_models.affine_program(WEIGHTS))
    before = pippin.coremltools.prediction_count()
    assert_array_equal(model.predict(ONES)["y"], SUMS)
    assert_array_equal(model.predict([ONES, ONES])[1]["y"], SUMS)
    assert pippin.coremltools.prediction_count() == before + 3
    assert model.last_predict_duration_in_nano_seconds > 0


@pytest.mark.parametrize("units", ct.ComputeUnit)
def test_compute_units_are_permissions(package, units):
    assert_array_equal(MLModel(package, compute_units=units).predict(ONES)["y"], SUMS)


def test_results_have_apples_types():
    picture = MLModel(small_models.picture_scaling("BGR", 1, 1).spec)
    result = picture.predict({"x": Image.new("RGB", (1, 1), (1, 2, 3))})["y"]
    assert (result.mode, result.getpixel((0, 0))) == ("RGBA", (2, 4, 6, 255))
    labels = MLModel(small_models.classifier(2, ["cat", "dog"]).spec)
    assert labels.predict({"x": [0.25, 0.5]}) == {"label": "dog", "y": {"cat": 0.25, "dog": 0.5}}


def test_state(save_model):
    model = MLModel(str(save_model(small_models.running_sum())))
    state = model.make_state()
    state.write_state("total", np.full((1, 4), 2.0))
    y = model.predict(ONES, state)["y"]
    assert_array_equal(y, np.float32([[3] * 4]), strict=True)
    assert_array_equal(state.read_state("total"), y)


def test_functions(save_model, package, tmp_path):
    descriptor = ct.utils.MultiFunctionDescriptor()
    descriptor.add_function(package, "main", "plain")
    descriptor.add_function(str(save_model(small_models.affine_program(-WEIGHTS))), "main", "minus")
    descriptor.default_function_name = "minus"
    path = str(tmp_path / "both.mlpackage")
    ct.utils.save_multifunction(descriptor, path)
    assert_array_equal(MLModel(path, function_name="plain").predict(ONES)["y"], SUMS)
    assert_array_equal(-MLModel(path).predict(ONES)["y"], SUMS)


def test_compiled_models_and_assets(package, tmp_path):
    folder = compile_model(package, str(tmp_path / "compiled.mlmodelc"))
    blobs = {"@model_path/weights/weight.bin": next(Path(package).rglob("*.bin")).read_bytes()}
    in_memory = MLModelAsset.from_memory(ct.utils.load_spec(package).SerializeToString(), blobs)
    for model in (
        CompiledMLModel(folder),
        CompiledMLModel(MLModel(package).get_compiled_model_path()),
        CompiledMLModel.from_asset(MLModelAsset.from_path(folder)),
        CompiledMLModel.from_asset(in_memory),
        pippin.load(folder),
    ):
        assert_array_equal(model.predict(ONES)["y"], SUMS)


def test_a_specification_compiles():
    spec = small_models.scaling((1, 4)).spec
    for folder in (compile_model(spec), MLModel(spec).get_compiled_model_path()):
        assert_array_equal(CompiledMLModel(folder).predict(ONES)["y"], 2)
        (layer,) = MLModelStructure.load_from_path(folder).neuralnetwork.layers
        assert (layer.name, layer.input_names, layer.output_names) == ("scale", ["x"], ["y"])


def test_the_compute_plan(package):
    plan = MLComputePlan.load_from_path(compile_model(package), ct.ComputeUnit.CPU_ONLY)
    operations = plan.model_structure.program.functions["main"].block.operations
    (linear,) = (operation for operation in operations if operation.operator_name == "linear")
    usage = plan.get_compute_device_usage_for_mlprogram_operation(linear)
    assert isinstance(usage.preferred_compute_device, MLCPUComputeDevice)
    assert 0 < plan.get_estimated_cost_for_mlprogram_operation(linear).weight <= 1
    assert isinstance(MLComputeDevice.get_all_compute_devices()[0], MLCPUComputeDevice)


def test_a_model_that_cant_run_warns_and_then_says_why():
    with pytest.warns(RuntimeWarning, match="2 labels"):
        model = MLModel(small_models.classifier(1, ["cat", "dog"]).spec)
    with pytest.raises(pippin.ModelError, match="2 labels"):
        model.predict({"x": [1.0]})


@pytest.fixture
def run_python(tmp_path):
    # Most of coremltools' import time goes to the frameworks that it finds.
    hidden = tmp_path / "hidden"
    hidden.mkdir()
    for name in ("torch", "torchvision", "sklearn", "xgboost", "transformers"):
        (hidden / f"{name}.py").write_text("raise ImportError")
    path = os.pathsep.join([str(hidden), str(Path(pippin.__file__).parents[1])])

    def run(*arguments):
        result = subprocess.run(
            [sys.executable, *arguments],
            capture_output=True,
            text=True,
            env=os.environ | {"PYTHONPATH": path},
        )
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    return run


def test_an_earlier_model_predicts_and_others_still_see_linux(package, run_python):
    script = f"""
import sys, coremltools as ct, pippin
model = ct.models.MLModel({package!r})
pippin.coremltools.enable()
from coremltools._deps import _IS_MACOS
print(model.predict({{"x": [[1.0] * 4]}})["y"][0, 0], sys.platform)
print(ct.utils._is_macos(), ct.utils._macos_version(), _IS_MACOS)
"""
    assert run_python("-c", script).splitlines() == ["6.0 linux", "False () False"]


def test_the_pytest_flag(package, tmp_path, run_python):
    suite = tmp_path / "test_suite.py"
    suite.write_text(f"""
import coremltools as ct, pytest

@pytest.mark.skipif(not ct.utils._is_macos(), reason="needs Core ML")
def test_predicts():
    assert ct.models.MLModel({package!r}).predict({{"x": [[1.0] * 4]}})["y"][0, 0] == 6

def test_does_not():
    assert ct.__version__
""")
    output = run_python("-m", "pytest", "-p", "pippin.pytest_plugin", "--pippin", str(suite))
    assert "2 passed" in output
    assert "pippin made 1 predictions in 1 tests; 1 tests passed without any" in output
