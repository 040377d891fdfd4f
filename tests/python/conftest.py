"""Fixtures for all the Python tests. Models are built with coremltools."""

import itertools
import logging
import os
import subprocess
from pathlib import Path

import pippin
import pytest

ROOT = Path(__file__).resolve().parents[2]

# coremltools warns of each missing Apple library, and draws progress bars for every conversion.
os.environ.setdefault("TQDM_DISABLE", "1")
logging.getLogger("coremltools").setLevel(logging.ERROR)


@pytest.fixture(scope="session")
def shared_models():
    """The folder of real models, which lies beside the checkout."""
    folder = ROOT.parent / "shared" / "models"
    if not folder.is_dir():
        pytest.skip("the real models of ../shared/models are not here")
    return folder


@pytest.fixture(scope="session")
def save_model(tmp_path_factory):
    """Saves a coremltools model, builder, specification or MIL program, and gives its path.

    A MIL program becomes a float32 ML Program unless `convert` says otherwise.
    """
    import coremltools as ct

    folder = tmp_path_factory.mktemp("models")
    numbers = itertools.count()

    def save(model, **convert):
        if isinstance(model, ct.converters.mil.Program):
            if convert.setdefault("convert_to", "mlprogram") == "mlprogram":
                convert.setdefault("compute_precision", ct.precision.FLOAT32)
            model = ct.convert(model, skip_model_load=True, **convert)
        stem = folder / f"model{next(numbers)}"
        if isinstance(model, ct.models.MLModel):
            path = stem.with_suffix(".mlpackage" if model.is_package else ".mlmodel")
            model.save(str(path))
        else:
            path = stem.with_suffix(".mlmodel")
            path.write_bytes(getattr(model, "spec", model).SerializeToString())
        return path

    return save


@pytest.fixture(scope="session")
def load_model(save_model):
    """Loads what `save_model` takes. `convert` goes to coremltools, the rest to `pippin.load`."""
    return lambda model, convert=None, **options: pippin.load(
        save_model(model, **(convert or {})), **options
    )


@pytest.fixture(scope="session")
def pippin_path():
    """The command that was built beside the module under test."""
    return Path(pippin._native.__file__).parents[2] / "cli" / "pippin"


@pytest.fixture
def cli(pippin_path, tmp_path):
    """Runs the command in the test's own folder, and asserts its exit status."""

    def run(*words, status=0, **options):
        command = [pippin_path, *map(str, words)]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, **options)
        assert done.returncode == status, done.stdout + done.stderr
        return done

    return run
