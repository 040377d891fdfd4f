"""A pytest plug-in that copies each model that coremltools' tests load to $PIPPIN_KEPT_MODELS."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest
from pippin.coremltools import proxies


@pytest.fixture(autouse=True)
def keep_models(monkeypatch):
    load = proxies.load

    def load_and_keep(path, **options):
        copy = shutil.copytree if path.is_dir() else shutil.copy
        copy(path, Path(tempfile.mkdtemp(dir=os.environ["PIPPIN_KEPT_MODELS"]), path.name))
        return load(path, **options)

    monkeypatch.setattr(proxies, "load", load_and_keep)
