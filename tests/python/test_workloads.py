"""The benchmark's networks, at full size and in both formats, beside PyTorch."""

import numpy as np
import pippin
import pytest

from bench.coreml import save_coreml
from bench.workloads import OUTPUT, STANDARD


@pytest.fixture(scope="module", params=STANDARD, ids=lambda workload: workload.name)
def workload(request):
    return request.param


@pytest.fixture(scope="module")
def expected(workload):
    return workload.module()(*workload.tensors()).numpy()


@pytest.mark.parametrize("suffix", ["mlpackage", "mlmodel"])
def test_agrees_with_pytorch(workload, expected, suffix, tmp_path):
    path = tmp_path / f"model.{suffix}"
    save_coreml(workload, path, arrays=True)
    actual = pippin.load(path, compute_units="cpu").predict(workload.inputs())[OUTPUT]
    assert actual.shape == expected.shape
    assert np.abs(actual - expected).max() <= 1e-4 * np.abs(expected).max()
