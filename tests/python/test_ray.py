"""The Ray Data example, on a cluster of this machine alone."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import coremltools as ct
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression

EXAMPLE = Path(__file__).resolve().parents[2] / "examples" / "score_with_ray.py"


@pytest.mark.skipif(not importlib.util.find_spec("ray"), reason="scripts/test-wheel installs Ray")
def test_scores_a_table(save_model, tmp_path):
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(10_000, 2)), columns=["a", "b"])
    line = LinearRegression().fit(rows, 2 * rows.a - rows.b)
    model = save_model(ct.converters.sklearn.convert(line, ["a", "b"], "y"))
    rows.to_csv(tmp_path / "rows.csv", index=False)

    # Without this file Ray asks the clouds' metadata services where it runs, even with reports off.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}")
    local_only = {
        "HOME": str(tmp_path),
        "RAY_ADDRESS": "local",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Listens on the loopback address, on Linux too.
    }
    command = [sys.executable, EXAMPLE, model, tmp_path / "rows.csv", tmp_path / "results"]
    subprocess.run(command, env=os.environ | local_only, check=True, timeout=300)

    scored = pd.concat(map(pd.read_csv, (tmp_path / "results").glob("*.csv")))
    assert len(scored) == len(rows)
    assert_allclose(scored.y, 2 * scored.a - scored.b, atol=1e-9)
