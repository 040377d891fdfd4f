"""The installed library, as programs outside the checkout use it."""

import os
import re
import subprocess
from pathlib import Path

import pytest
import small_models

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("PIPPIN_BUILD", "build/dev")


def run(*command, **environment):
    result = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    run("cmake", "--install", BUILD, "--prefix", folder)
    return folder


@pytest.fixture(scope="module")
def library(prefix):
    return next(prefix.rglob("libpippin.so"))


def test_cmake_package(prefix, tmp_path, save_model):
    settings = f"-DCMAKE_PREFIX_PATH={prefix}", f"-DEXAMPLES={ROOT / 'examples'}"
    run("cmake", "-G", "Ninja", "-S", ROOT / "tests/consumer", "-B", tmp_path, *settings)
    run("cmake", "--build", tmp_path)
    expected = [f"c[0] = {64 * value}, in the bound buffer" for value in (1, 2, 3)]
    assert run(tmp_path / "bound_matmul").splitlines() == expected
    assert run(tmp_path / "predict", save_model(small_models.relu((2,))), "-1", "3") == "0\n3\n"


def test_pkg_config(library, tmp_path, save_model):
    search = str(library.parent / "pkgconfig")
    flags = run("pkg-config", "--cflags", "--libs", "pippin", PKG_CONFIG_PATH=search).split()
    program = tmp_path / "predict"
    strict = "-std=c99", "-pedantic", "-Wall", "-Werror"
    run("cc", *strict, ROOT / "examples/predict.c", "-o", program, *flags)
    model = save_model(small_models.scaling((2,)))
    assert run(program, model, "-1", "3", LD_LIBRARY_PATH=str(library.parent)) == "-2\n6\n"


def test_only_public_symbols_are_exported(library):
    symbols = run("nm", "--dynamic", "--defined-only", "--demangle", "-j", library).splitlines()
    public = re.compile(r"pippin_\w+|([a-z ]+ for )?pippin::(?![a-z_]+::).*")
    assert "pippin_model_load" in symbols
    assert [symbol for symbol in symbols if not public.fullmatch(symbol)] == []
