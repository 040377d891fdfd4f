"""Writes models that are long, wide or past a limit. Each function takes a path and a count."""

import struct
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from coremltools.proto.Model_pb2 import Model

TANH: dict[str, Any] = {"activation": {"tanh": {}}}
ADD_ONE: dict[str, Any] = {"add": {"alpha": 1}}
VECTOR = "tensor<fp32, [4]>"


def described(inputs: Iterable[str] = "x", outputs: Iterable[str] = "y", **body: Any) -> Model:
    model = Model(specificationVersion=4, **body)
    for features, names in (model.description.input, inputs), (model.description.output, outputs):
        for name in names:
            features.add(name=name, type={"multiArrayType": {"shape": [4]}})
    return model


def network(layers: Iterable[dict[str, Any]], **features: Any) -> Model:
    return described(neuralNetwork={"arrayInputShapeMapping": 1, "layers": layers}, **features)


def layer(inputs: Iterable[str], output: str, body: dict[str, Any] = TANH) -> dict[str, Any]:
    return {"name": output, "input": list(inputs), "output": [output], **body}


def save(path: Path, model: Model) -> None:
    path.write_bytes(model.SerializeToString())


def save_program(path: Path, operations: Iterable[str]) -> None:
    """As a compiled model, since text is quicker to write. The operations make y of x."""
    path.mkdir()
    body = "\n".join(operations)
    text = f"program(1.3) {{ func main<ios18>({VECTOR} x) {{ {body} }} -> (y); }}"
    (path / "model.mil").write_text(text)
    description = described().description.SerializeToString()
    header = struct.pack("<28xQB31xQ", 0, 9, len(description))
    (path / "coremldata.bin").write_bytes(header + description)


def names(prefix: str, count: int) -> list[str]:
    return [f"{prefix}{i}" for i in range(count)]


def links(count: int) -> Iterable[tuple[str, str]]:
    """The input and output of each link in a chain from x to y."""
    inner = names("t", count - 1)
    return zip(["x", *inner], [*inner, "y"], strict=True)


def dense_chain(path: Path, count: int, width: int = 4) -> None:
    """Dense layers with float32 weights, and an activation after each."""
    model = network([])
    model.description.input[0].type.multiArrayType.shape[:] = [1, width]
    dense = {"inputChannels": width, "outputChannels": width}
    first = Model().neuralNetwork.layers.add(innerProduct=dense).innerProduct
    first.weights.floatValue.extend([1 / width] * width**2)
    for i, (x, y) in enumerate(links(count)):
        model.neuralNetwork.layers.add(**layer([x], y, TANH if i % 2 else {"innerProduct": first}))
    save(path, model)


def program_chain(path: Path, count: int) -> None:
    save_program(path, (f"{VECTOR} {y} = softmax(x = {x});" for x, y in links(count)))


def empty_operations(path: Path, count: int) -> None:
    model = described(mlProgram={"functions": {"main": {"opset": "CoreML8"}}})
    block = model.mlProgram.functions["main"].block_specializations["CoreML8"]
    block.MergeFromString(b"\x1a\x00" * count)
    save(path, model)


def empty_statements(path: Path, count: int) -> None:
    save_program(path, ["f();"] * count)


def idle_chain(path: Path, count: int) -> None:
    scale = {"activation": {"linear": {"alpha": 1}}}
    layers = [layer([x], y, scale if x != "x" else TANH) for x, y in links(count)]
    save(path, network(layers))


def slice_chain(path: Path, count: int) -> None:
    save_program(path, (f"{VECTOR} {y} = reverse(x = {x});" for x, y in links(count)))


def transpose_chain(path: Path, count: int) -> None:
    model = network(layer([x], y, {"transpose": {"axes": [1, 0]}}) for x, y in links(count))
    model.description.input[0].type.multiArrayType.shape[:] = [2, 2]
    save(path, model)


def cast_chain(path: Path, count: int) -> None:
    casts = [f'fp{bits} c = cast(x = c, dtype = string("fp{bits}"));' for bits in (16, 32)]
    first, last = "fp32 c = const()[val = fp32(1)];", f"{VECTOR} y = add(x = x, y = c);"
    save_program(path, [first, *casts * (count // 2), last])


def branches(path: Path, count: int, join: str = "concatND") -> None:
    parts = names("t", count)
    save(path, network([*(layer("x", part) for part in parts), layer(parts, "y", {join: {}})]))


def summed_branches(path: Path, count: int) -> None:
    branches(path, count, "add")


def ports(path: Path, count: int) -> None:
    inputs, outputs = names("x", count), names("y", count)
    layers = [layer([x], y) for x, y in zip(inputs, outputs, strict=True)]
    save(path, network(layers, inputs=inputs, outputs=outputs))


def stages(path: Path, count: int) -> None:
    models = [network([layer([x], y, ADD_ONE)], inputs=[x], outputs=[y]) for x, y in links(count)]
    save(path, described(pipeline={"models": models}))


def nested_pipelines(path: Path, count: int) -> None:
    model = described(identity={})
    for _ in range(count):
        model = described(pipeline={"models": [model]})
    save(path, model)


def network_loop(path: Path, count: int, width: int = 1) -> None:
    """Counts to `count` in its condition, so that no reader can know the turns beforehand."""
    start = {"loadConstantND": {"shape": [1], "data": {"floatValue": [0]}}}
    test = [layer("i", "more", {"lessThan": {"alpha": count}})]
    spread = layer("i", "unused", {"tile": {"reps": [width]}})
    body = [layer("i", "i", ADD_ONE), spread, layer("y", "y", ADD_ONE)]
    parts = {"conditionNetwork": {"layers": test}, "bodyNetwork": {"layers": body}}
    loop = {"loop": {"conditionVar": "more", **parts}}
    save(path, network([layer([], "i", start), layer("x", "y", {"copy": {}}), loop]))


def loop_of_constants(path: Path, count: int) -> None:
    network_loop(path, count, 4096)


def many_loops(path: Path, count: int) -> None:
    body = {"layers": [layer("y", "y", ADD_ONE)]}
    loop = {"loop": {"maxLoopIterations": 5000, "bodyNetwork": body}}
    save(path, network([layer("x", "y"), *[loop] * count]))


def empty_loop(path: Path, count: int) -> None:
    save(path, network([layer("x", "y"), {"loop": {"maxLoopIterations": count}}]))


def program_loop(path: Path, count: int) -> None:
    """Counts to `count`, and adds that to x."""
    test = f"(int32 i) {{ bool more = less(x = i, y = int32({count})); }} -> (more);"
    body = "(int32 i) { int32 i = add(x = i, y = int32(1)); } -> (i);"
    loop = f"int32 n = while_loop(loop_vars = int32(0)) {{ {test} {body} }};"
    save_program(path, [loop, "fp32 y = add(x = x, y = n);"])


def list_loop(path: Path, count: int, width: int = 1) -> None:
    """A loop of `count` layers in all, which can only be unrolled since it writes to a list."""
    variables = "(int32 i, fp32 l)"
    test = f"bool more = less(x = i, y = int32({-(-count // 6)}));"
    body = f"""fp32 t = tile(x = tensor<fp32, [1]>([1]), reps = tensor<int32, [1]>([{width}]));
        fp32 s = sin(x = x); fp32 l = list_write(ls = l, index = int32(0), value = s);
        int32 i = add(x = i, y = int32(1));"""
    blocks = f"{variables} {{ {test} }} -> (more); {variables} {{ {body} }} -> (i, l);"
    first, last = "fp32 l = make_list();", "fp32 y = list_read(ls = l, index = int32(0));"
    loop = f"int32 i, fp32 l = while_loop(loop_vars = (int32(0), l)) {{ {blocks} }};"
    save_program(path, [first, loop, last])


def list_loop_of_constants(path: Path, count: int) -> None:
    list_loop(path, count, 4096)


def expanding_layers(path: Path, count: int) -> None:
    """A few layers that make `count` tensors, the items of a list."""
    indices = f"int32 i = range_1d(start = int32(0), end = int32({count}), step = int32(1));"
    spread = f"fp32 t = tile(x = x, reps = tensor<int32, [1]>([{count}]));"
    scatter = "fp32 l = make_list(); fp32 l = list_scatter(ls = l, indices = i, value = t);"
    save_program(path, [indices, spread, scatter, "fp32 y = list_gather(ls = l, indices = i);"])


def heavy_layers(path: Path, count: int) -> None:
    """Batch norms, which make a dozen tensors each."""
    numbers = {part: {"floatValue": [1]} for part in ("gamma", "beta", "mean", "variance")}
    model = network(
        layer([x], y, {"batchnorm": {"channels": 1, **numbers}}) for x, y in links(count)
    )
    model.description.input[0].type.multiArrayType.shape[:] = [1, 1, 2, 2]
    save(path, model)


def wordy_layers(path: Path, count: int) -> None:
    save(path, network([layer("x", "y" * 100)] * count))


def tiled(path: Path, *repeats: int) -> None:
    model = network([layer("x", "y", {"tile": {"reps": repeats}})])
    model.description.input[0].type.multiArrayType.shape[:] = [1] * len(repeats)
    save(path, model)


def axes(path: Path, count: int) -> None:
    tiled(path, *[1] * count)


def square(path: Path, count: int) -> None:
    tiled(path, 2**18, count >> 18)


def doubled_constant(path: Path, count: int) -> None:
    join = "fp32 c = concat(values = (c, c), axis = int32(0));"
    first = "fp32 c = const()[val = tensor<fp32, [1]>([1])];"
    last = "fp32 s = reduce_sum(x = c); fp32 y = add(x = x, y = s);"
    save_program(path, [first, join * (count - 1).bit_length(), last])


def summed_range(path: Path, count: int) -> None:
    """Adds the mean of 1, 2, ..., count - 1 to x."""
    numbers = f"fp32 r = range_1d(start = fp32(1), end = fp32({count}), step = fp32(1));"
    save_program(path, [numbers, "fp32 s = reduce_mean(x = r); fp32 y = add(x = x, y = s);"])


def picture(path: Path, count: int) -> None:
    model = network([layer("x", "y")])
    model.description.input[0].type.imageType.width = count
    save(path, model)


def tree_nodes(path: Path, count: int) -> None:
    model = described(treeEnsembleRegressor={"treeEnsemble": {"numPredictionDimensions": 1}})
    content = b"\x10\x01" + b"\x0a\x02\x18\x06" * count
    for tag in b"\x0a", b"\xf2\x12":
        size = len(content)
        length = bytes([size >> shift & 0x7F | 0x80 for shift in (0, 7, 14, 21)] + [size >> 28])
        content = tag + length + content
    path.write_bytes(model.SerializeToString() + content)


def tree_scores(path: Path, count: int) -> None:
    trees = {"treeEnsemble": {"numPredictionDimensions": count}}
    save(path, described(treeEnsembleRegressor=trees))


def svm_classes(path: Path, count: int) -> None:
    svm = {"kernel": {"linearKernel": {}}, "numberOfSupportVectorsPerClass": [0] * count}
    save(path, described(supportVectorClassifier=svm))


def row_values(path: Path, count: int) -> None:
    parts = {"inputList": [{"inputColumn": "x", "inputDimensions": count}]}
    save(path, described(featureVectorizer=parts))


def recommender_items(path: Path, count: int) -> None:
    items = {"itemItemSimilarities": [{"itemId": i} for i in (count - 2, count - 1)]}
    save(path, described(itemSimilarityRecommender=items))


def zipped_zeros(path: Path, count: int) -> None:
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("model.mlmodel", bytes(count))


def manifest(path: Path, count: int) -> None:
    path.mkdir()
    (path / "Manifest.json").write_text("[" * count)
