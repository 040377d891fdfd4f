"""Turns the models that the tests wrote under MODELS into one corpus for each parser.

Usage: seeds.py MODELS CORPORA
"""

import hashlib
import io
import sys
import zipfile
from pathlib import Path

from coremltools.proto.Model_pb2 import Model
from google.protobuf.message import DecodeError
from layer_seeds import layer_models
from program_text import compiled_header, program_text

LARGEST = 12_000
ARCHIVES = 20
MODEL, WEIGHTS, COMPILED_HEADER, PROGRAM_TEXT, ARCHIVE, EXPRESSION = range(1, 7)
EXPRESSIONS = [
    "x * sigmoid(beta * x)",
    "max(-x, 1e-3f) / (2 + pow(x, 2))",
    "select(x < 0, w0, x1)",
    "x >= pi ? tanh(x) ** -2 : clip(erf(x0), 0, 6) - floor(+x1 != 1)",
]


def field(number, content):
    length, size = b"", len(content)
    while size >= 0x80:
        length, size = length + bytes([size & 0x7F | 0x80]), size >> 7
    return bytes([number << 3 | 2]) + length + bytes([size]) + content


def files_of(path):
    return filter(Path.is_file, [path, *path.rglob("*")])


def is_small(path):
    return sum(file.stat().st_size for file in files_of(path)) <= LARGEST


def zipped(path, method):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", method) as archive:
        for file in files_of(path):
            archive.write(file, file.relative_to(path.parent))
    return stream.getvalue()


def model_seeds(path):
    try:
        model = Model.FromString(path.read_bytes())
    except DecodeError:
        return
    # Changes to what no reader looks at would be wasted.
    model.description.ClearField("metadata")
    kind = model.WhichOneof("Type") or ""
    if kind != "mlProgram":
        yield "network" if "neural" in kind else "classic", field(MODEL, model.SerializeToString())
        return
    model.mlProgram.ClearField("attributes")
    blob = path.parent / "weights/weight.bin"
    weights = field(WEIGHTS, blob.read_bytes()) if blob.is_file() else b""
    yield "program", field(MODEL, model.SerializeToString()) + weights
    text = field(PROGRAM_TEXT, program_text(model))
    yield "text", text + field(COMPILED_HEADER, compiled_header(model)) + weights


def seeds(models):
    for path in models.rglob("*.mlmodel"):
        if path.is_file() and is_small(path):
            yield from model_seeds(path)
    for model in layer_models():
        yield "network", field(MODEL, model.SerializeToString())
    for pattern in ("*.mlpackage", "*.mlmodelc", "*.mlmodel"):
        for path in sorted(filter(is_small, models.rglob(pattern)))[:ARCHIVES]:
            for method in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                yield "archive", field(ARCHIVE, zipped(path, method))
    for expression in EXPRESSIONS:
        yield "expression", field(EXPRESSION, expression.encode())


if __name__ == "__main__":
    models, corpora = map(Path, sys.argv[1:])
    for parser, seed in seeds(models):
        if len(seed) <= LARGEST:
            (corpora / parser).mkdir(parents=True, exist_ok=True)
            (corpora / parser / hashlib.sha1(seed).hexdigest()).write_bytes(seed)
