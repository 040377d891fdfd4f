"""The classes that coremltools expects of its native module, under Apple's names."""

import itertools
import threading
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..description import FeatureDescription
from ..errors import InputError
from ..loading import inspect, load
from ..model import Model, State
from ..options import devices
from . import compiled, structure

APPLE_NAMES = {
    "_MLCPUComputeDeviceProxy",
    "_MLComputePlanProxy",
    "_MLGPUComputeDeviceProxy",
    "_MLModelAssetProxy",
    "_MLModelProxy",
    "_MLNeuralEngineComputeDeviceProxy",
}

_load_options: dict[str, Any] = {}
_predictions = 0
_counting = threading.Lock()


def set_load_options(options: Mapping[str, Any]) -> None:
    _load_options.clear()
    _load_options.update(options)


def prediction_count() -> int:
    """How many predictions pippin has made for coremltools in this process."""
    return _predictions


def _load(path: Path, apple_units: str, function_name: str = "") -> Model:
    # Apple's values say what is permitted, not what must be used.
    units = "auto" if apple_units in ("ALL", "CPU_AND_GPU") else "cpu"
    options: dict[str, Any] = {"compute_units": units, **_load_options}
    return load(path, function_name=function_name, **options)


def _apple_result(value: Any, feature: FeatureDescription) -> Any:
    if isinstance(value, np.ndarray):
        return np.atleast_1d(value.astype(np.float32) if value.dtype == np.float16 else value)
    return value.convert("RGBA") if feature.color in ("rgb", "bgr") else value


class _StateProxy:
    def __init__(self, state: State) -> None:
        self.state = state
        self.read_state = state.read
        self.write_state = state.write


class _MLModelAssetProxy:
    def __init__(self, path: Path) -> None:
        self.path = path


class _MLCPUComputeDeviceProxy:
    pass


class _MLGPUComputeDeviceProxy:
    pass


class _MLNeuralEngineComputeDeviceProxy:
    pass


def _device(kind: str) -> Any:
    from coremltools.models import compute_device

    if kind == "gpu":
        return compute_device.MLGPUComputeDevice(_MLGPUComputeDeviceProxy())
    return compute_device.MLCPUComputeDevice(_MLCPUComputeDeviceProxy())


class _MLComputePlanProxy:
    """Answers for a layer by the step of pippin's plan that does its work."""

    def __init__(self, model: Model, model_structure: Any) -> None:
        self.model_structure = model_structure
        self._plan = model.plan()
        self._steps = {layer: step for step in self._plan.steps for layer in step.layers}

    def _step(self, layer: Any) -> Any:
        return next((self._steps[name] for name in layer.__proxy__ if name in self._steps), None)

    def get_compute_device_usage_for_neuralnetwork_layer(self, layer: Any) -> Any:
        from coremltools.models.compute_plan import MLComputePlanDeviceUsage

        step = self._step(layer)
        if step is None:
            return None
        preferred = _device(step.device)
        others = [_device("cpu")] if step.device == "gpu" else []
        return MLComputePlanDeviceUsage(preferred, [preferred, *others])

    get_compute_device_usage_for_mlprogram_operation = (
        get_compute_device_usage_for_neuralnetwork_layer
    )

    def get_estimated_cost_for_mlprogram_operation(self, operation: Any) -> Any:
        from coremltools.models.compute_plan import MLComputePlanCost

        if self._step(operation) is None:
            return None
        # Layers that are fused into one step share its time evenly.
        seconds = sum(
            step.estimated_seconds / len(step.layers)
            for step in self._plan.steps
            if not operation.__proxy__.isdisjoint(step.layers)
        )
        return MLComputePlanCost(seconds / (self._plan.estimated_seconds or 1))


class _MLModelProxy:
    def __init__(
        self,
        path: str,
        compute_units: str,
        function_name: str,
        optimization_hints: Mapping[str, str],
        asset: _MLModelAssetProxy | None = None,
    ) -> None:
        start = time.perf_counter_ns()
        self._path = Path(path) if asset is None else asset.path
        self._model = _load(self._path, compute_units, function_name)
        self._load_duration = time.perf_counter_ns() - start
        self._predict_duration: int | None = None
        # For when the file was a temporary one, which coremltools has removed.
        self.spec: Any = None

    def predict(self, data: dict[str, Any], state: _StateProxy | None = None) -> dict[str, Any]:
        start = time.perf_counter_ns()
        try:
            result = self._model.predict(data, state=None if state is None else state.state)
        except InputError as error:
            if self._model.description.kind == "mlProgram":
                # Callers know a failed prediction by these words of Core ML's.
                error.args = (f"Unable to compute the prediction using ML Program: {error}",)
            raise
        return self._finish([result], start)[0]

    def batchPredict(self, data: list[dict[str, Any]]) -> list[dict[str, Any]]:
        start = time.perf_counter_ns()
        return self._finish(self._model.predict(data), start)

    def _finish(self, results: list[dict[str, Any]], start: int) -> list[dict[str, Any]]:
        global _predictions
        self._predict_duration = time.perf_counter_ns() - start
        with _counting:
            _predictions += len(results)
        for result, output in itertools.product(results, self._model.description.outputs):
            result[output.name] = _apple_result(result[output.name], output)
        return results

    def newState(self) -> _StateProxy:
        return _StateProxy(self._model.make_state())

    def get_compiled_model_path(self) -> str:
        if not self._path.exists():
            self._path = compiled.compile_from_memory(self.spec.SerializeToString(), {})
        elif self._path.suffix != ".mlmodelc":
            self._path = compiled.compile_model(self._path)
        return str(self._path)

    def get_load_duration_in_nano_seconds(self) -> int:
        return self._load_duration

    def get_last_predict_duration_in_nano_seconds(self) -> int | None:
        return self._predict_duration

    @staticmethod
    def maximum_supported_specification_version() -> int:
        # No limit here: pippin's reader has the better message for a version that is too new.
        return 2**31 - 1

    @staticmethod
    def compileModel(path: str) -> str:
        return str(compiled.compile_model(Path(path)))

    @staticmethod
    def create_model_asset_from_path(path: str) -> Any:
        from coremltools.models.model import MLModelAsset

        return MLModelAsset(_MLModelAssetProxy(Path(path)))

    @staticmethod
    def create_model_asset_from_memory(spec_data: bytes, blobs: Mapping[str, bytes]) -> Any:
        folder = compiled.compile_from_memory(spec_data, blobs)
        return _MLModelProxy.create_model_asset_from_path(str(folder))

    @staticmethod
    def get_model_structure(path: str) -> Any:
        spec = compiled.spec_of(Path(path))
        if spec is None:
            return structure.from_layers(inspect(path).description.layers)
        return structure.from_spec(spec)

    @staticmethod
    def get_compute_plan(path: str, compute_units: str) -> Any:
        from coremltools.models.compute_plan import MLComputePlan

        model = _load(Path(path), compute_units)
        return MLComputePlan(_MLComputePlanProxy(model, _MLModelProxy.get_model_structure(path)))

    @staticmethod
    def get_available_compute_devices() -> list[Any]:
        gpus = [_device("gpu") for device in devices() if device.is_gpu and not device.problem]
        return [_device("cpu"), *gpus]

    get_all_compute_devices = get_available_compute_devices
