"""Turns the models that the Python tests wrote under MODELS into one corpus for each parser.

Usage: seeds.py MODELS CORPORA
"""

import hashlib
import io
import sys
import zipfile
from pathlib import Path

from coremltools.proto.Model_pb2 import Model
from google.protobuf.message import DecodeError

LARGEST = 20_000
MODEL, WEIGHTS, COMPILED_HEADER, PROGRAM_TEXT, ARCHIVE, EXPRESSION = range(1, 7)
EXPRESSIONS = ["x * sigmoid(beta * x)", "max(-x, 1e-3) / (2 + pow(x, 2))", "select(x < 0, 0, x)"]


def field(number, content):
    length, size = b"", len(content)
    while size >= 0x80:
        length, size = length + bytes([size & 0x7F | 0x80]), size >> 7
    return bytes([number << 3 | 2]) + length + bytes([size]) + content


def weights_beside(path):
    blob = path.parent / "weights/weight.bin"
    return field(WEIGHTS, blob.read_bytes()) if blob.is_file() else b""


def zipped(package):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for file in filter(Path.is_file, package.rglob("*")):
            archive.write(file, file.relative_to(package.parent))
    return stream.getvalue()


def seeds(models):
    for path in filter(Path.is_file, models.rglob("*.mlmodel")):
        try:
            kind = Model.FromString(path.read_bytes()).WhichOneof("Type") or ""
        except DecodeError:
            continue
        parser = "network" if "neural" in kind else "program" if kind == "mlProgram" else "classic"
        yield parser, field(MODEL, path.read_bytes()) + weights_beside(path)
    for path in models.rglob("model.mil"):
        if (header := path.with_name("coremldata.bin")).is_file():
            text = field(PROGRAM_TEXT, path.read_bytes())
            yield "text", text + field(COMPILED_HEADER, header.read_bytes()) + weights_beside(path)
    for package in sorted(models.rglob("*.mlpackage"))[:5]:
        yield "archive", field(ARCHIVE, zipped(package))
    for expression in EXPRESSIONS:
        yield "expression", field(EXPRESSION, expression.encode())


if __name__ == "__main__":
    models, corpora = map(Path, sys.argv[1:])
    for parser, seed in seeds(models):
        if len(seed) <= LARGEST:
            (corpora / parser).mkdir(parents=True, exist_ok=True)
            (corpora / parser / hashlib.sha1(seed).hexdigest()).write_bytes(seed)
