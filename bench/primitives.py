"""Times each primitive alone, beside the time that its arithmetic or its traffic would take."""

import argparse
import re
import timeit
from collections.abc import Callable
from dataclasses import dataclass
from math import prod

import numpy as np
import pippin
import torch
from numpy.typing import NDArray
from pippin.graph_builder import Value

from bench.settings import add_common_arguments

RANDOM = np.random.default_rng(0)


class Graph(pippin.GraphBuilder):
    """Makes up its inputs and weights, and counts their bytes."""

    def __init__(self) -> None:
        super().__init__()
        self.arrays: dict[str, NDArray[np.generic]] = {}
        self.bytes = 0

    def given(self, array: NDArray[np.generic]) -> Value:
        name = f"x{len(self.arrays)}"
        self.arrays[name] = array
        self.bytes += array.nbytes
        return self.input(name, array.shape, array.dtype)

    def floats(self, *shape: int) -> Value:
        return self.given(RANDOM.standard_normal(shape, np.float32))

    def indices(self, count: int, limit: int) -> Value:
        return self.given(RANDOM.integers(limit, size=count, dtype=np.int32))

    def picture(self, channels: int, side: int) -> Value:
        """Channels-last in memory, as it is between two layers."""
        return self.transpose(self.floats(1, side, side, channels), (0, 3, 1, 2))

    def weights(self, *shape: int) -> Value:
        self.bytes += 4 * prod(shape)
        return self.constant(RANDOM.standard_normal(shape, np.float32))


@dataclass(frozen=True)
class Case:
    name: str
    make: Callable[[Graph], Value]
    depth: float = 0
    """Multiplications for each element of the output."""


def conv(
    inputs: int,
    outputs: int,
    size: int,
    side: int,
    *,
    stride: int = 1,
    groups: int = 1,
    dilation: int = 1,
    transposed: bool = False,
) -> Case:
    first, second = (inputs, outputs) if transposed else (outputs, inputs)
    traits = {"stride": stride, "groups": groups, "dilation": dilation}
    notes = "".join(f", {key} {value}" for key, value in traits.items() if value > 1)
    kind = "transposed" if transposed else "conv"
    return Case(
        f"{kind} {size}x{size} {inputs}>{outputs} on {side}{notes}",
        lambda g: g.conv(
            g.picture(inputs, side),
            g.weights(first, second // groups, size, size),
            strides=stride,
            padding=dilation * ((size - 1) // 2),
            dilations=dilation,
            groups=groups,
            transposed=transposed,
        ),
        inputs / groups * (size / stride if transposed else size) ** 2,
    )


def product(rows: int, depth: int, columns: int) -> Case:
    return Case(
        f"product {rows}x{depth}x{columns}",
        lambda g: g.floats(rows, depth) @ g.weights(depth, columns),
        depth,
    )


def batched(batch: int, rows: int, depth: int, columns: int) -> Case:
    return Case(
        f"batched product {batch}x{rows}x{depth}x{columns}",
        lambda g: g.floats(batch, rows, depth) @ g.floats(batch, depth, columns),
        depth,
    )


def function(name: str) -> Case:
    return Case(name, lambda g: g.apply(name, g.floats(500, 1000)))


CASES = [
    *(product(*sizes) for sizes in [(1, 2048, 1000), (4, 768, 3072), (8, 256, 1024)]),
    *(product(*sizes) for sizes in [(197, 768, 3072), (197, 3072, 768), (1500, 384, 384)]),
    *(product(*sizes) for sizes in [(20000, 16, 24), (5000, 300, 3), (49, 2048, 512)]),
    *(batched(*sizes) for sizes in [(12, 197, 64, 197), (12, 197, 197, 64), (3000, 4, 4, 4)]),
    *(conv(*sizes) for sizes in [(64, 256, 1, 56), (144, 24, 1, 56), (1024, 256, 1, 14)]),
    *(conv(*sizes) for sizes in [(3, 32, 3, 300), (32, 3, 3, 300), (1, 1, 5, 700)]),
    *(conv(*sizes) for sizes in [(64, 64, 3, 56), (256, 256, 3, 14), (512, 512, 3, 7)]),
    conv(3, 64, 7, 224, stride=2),
    conv(3, 32, 3, 224, stride=2),
    conv(128, 128, 3, 56, stride=2),
    conv(256, 512, 1, 56, stride=2),
    conv(64, 64, 3, 60, dilation=4),
    conv(256, 256, 3, 33, dilation=18),
    conv(128, 128, 3, 56, groups=32),
    conv(64, 32, 4, 60, stride=2, transposed=True),
    conv(32, 32, 4, 60, stride=2, groups=32, transposed=True),
    *(conv(c, c, size, side, groups=c) for c, size, side in [(144, 3, 56), (960, 3, 7)]),
    *(conv(c, c, size, side, groups=c) for c, size, side in [(240, 5, 28), (384, 7, 14)]),
    conv(96, 96, 3, 112, groups=96, stride=2),
    conv(3, 3, 5, 500, groups=3),
    conv(32, 64, 3, 80, groups=32),
    Case("max pool 3x3, stride 2", lambda g: g.pool("max", g.picture(64, 112), 3, strides=2)),
    Case("max pool 2x2", lambda g: g.pool("max", g.picture(32, 200), 2)),
    Case("max pool 13x13", lambda g: g.pool("max", g.picture(256, 30), 13, strides=1, padding=6)),
    Case("average pool 2x2", lambda g: g.pool("average", g.picture(32, 200), 2)),
    Case("average pool, 3 channels", lambda g: g.pool("average", g.picture(3, 600), 3, strides=1)),
    Case("global pool", lambda g: g.reduce("mean", g.picture(144, 56), (2, 3))),
    Case("nearest resize", lambda g: g.resize(g.picture(64, 60), 120, 120)),
    Case("linear resize", lambda g: g.resize(g.picture(64, 60), 120, 120, "linear")),
    Case("linear resize, 3 channels", lambda g: g.resize(g.picture(3, 300), 640, 640, "linear")),
    Case("pixel shuffle", lambda g: g.pixel_shuffle(g.picture(128, 70), 2)),
    Case("pixel shuffle to 3 channels", lambda g: g.pixel_shuffle(g.picture(48, 120), 4)),
    Case("pixel unshuffle", lambda g: g.pixel_unshuffle(g.picture(3, 480), 2)),
    Case("pad", lambda g: g.pad(g.picture(32, 130), (0, 0, 2, 2), (0, 0, 2, 2), "reflect")),
    Case("concat", lambda g: g.concat([g.picture(c, 100) for c in (48, 16, 3)], 1)),
    Case("instance norm", lambda g: g.normalize(g.picture(64, 100), (2, 3))),
    Case("layer norm", lambda g: g.normalize(g.floats(700, 768), -1)),
    Case("layer norm, short rows", lambda g: g.normalize(g.floats(16000, 32), -1)),
    Case("softmax", lambda g: g.softmax(g.floats(12, 197, 197))),
    Case("softmax, short rows", lambda g: g.softmax(g.floats(50000, 10))),
    Case("softmax, outer axis", lambda g: g.softmax(g.floats(21, 25000), 0)),
    Case("softmax, one row", lambda g: g.softmax(g.floats(500000))),
    Case("sum", lambda g: g.reduce("sum", g.floats(1000, 1000), 1)),
    Case("sum, short rows", lambda g: g.reduce("sum", g.floats(300000, 3), 1)),
    Case("sum, outer axis", lambda g: g.reduce("sum", g.floats(1000, 1000), 0)),
    Case("sum of all", lambda g: g.reduce("sum", g.floats(1000, 1000), (0, 1))),
    Case("argmax, short rows", lambda g: g.reduce("argmax", g.floats(50000, 21), 1)),
    Case("argmax, outer axis", lambda g: g.reduce("argmax", g.floats(21, 50000), 0)),
    *(function(name) for name in ("relu", "sigmoid", "gelu", "tanh", "sin")),
    Case("log", lambda g: g.apply("log", g.apply("abs", g.floats(500, 1000)))),
    Case("square", lambda g: g.apply("pow", g.floats(500, 1000), 2.0)),
    Case("power", lambda g: g.apply("pow", g.apply("abs", g.floats(500, 1000)), 0.75)),
    Case("scale and shift", lambda g: g.floats(5000, 100) * g.weights(100) + g.weights(100)),
    Case("scale, short rows", lambda g: g.floats(170000, 3) * g.floats(170000, 1)),
    Case("cast", lambda g: g.cast(g.floats(500, 1000), np.int32)),
    Case("transpose", lambda g: g.transpose(g.floats(700, 700), (1, 0))),
    Case("strided slice", lambda g: g.slice(g.floats(700, 700), 1, 0, None, 2)),
    Case("gather rows", lambda g: g.gather(g.floats(2000, 256), g.indices(2000, 2000))),
    Case("gather elements", lambda g: g.gather(g.floats(700, 700), g.indices(700, 700), 1)),
    Case(
        "scatter rows",
        lambda g: g.scatter(g.floats(2000, 256), g.indices(999, 2000), g.floats(999, 256)),
    ),
    Case("cumsum", lambda g: g.cumsum(g.floats(700, 700), 1)),
    Case("cumsum, outer axis", lambda g: g.cumsum(g.floats(700, 700), 0)),
    Case("argsort", lambda g: g.argsort(g.floats(20, 5000))),
]


def fastest(action: Callable[[], object]) -> float:
    once = min(timeit.repeat(action, number=1, repeat=2))
    return min(timeit.repeat(action, number=1, repeat=int(np.clip(0.04 / once, 3, 200))))


def multiplications_a_second() -> float:
    matrix = RANDOM.standard_normal((2048, 2048), np.float32)
    return 2048**3 / fastest(lambda: matrix @ matrix)


def copy_seconds(count: int) -> float:
    """Of reading and writing this many bytes in all, from the cache that they fit."""
    source, target = torch.ones(2, count // 8)
    return fastest(lambda: target.copy_(source))


def measure(case: Case, threads: int) -> tuple[float, float, int]:
    """The seconds, the multiplications, and the bytes read and written."""
    graph = Graph()
    y = case.make(graph)
    graph.output("y", graph.transpose(y, (0, 2, 3, 1)) if len(y.shape) == 4 else y)
    session = graph.build(compute_units="cpu", threads=threads).session()
    outputs = session.predict(graph.arrays)
    seconds = fastest(lambda: session.predict(graph.arrays, outputs=outputs))
    return seconds, prod(y.shape) * case.depth, graph.bytes + outputs["y"].nbytes


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/benchmark primitives", description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="time just the cases that match")
    add_common_arguments(parser)
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    cases = [case for case in CASES if re.search(arguments.pattern, case.name)]
    # One library after the other, since the threads of each spin for a while after its work.
    results = [measure(case, arguments.threads) for case in cases]
    copies = [copy_seconds(count) for _, _, count in results]
    rate = multiplications_a_second()
    print(f"NumPy's large product: {rate * 2e-9:.0f} GFLOP/s")
    for case, (seconds, multiplications, _), copy in zip(cases, results, copies, strict=True):
        limit, bound = max((multiplications / rate, "arithmetic"), (copy, "traffic"))
        print(f"{case.name:46} {seconds * 1e6:6.0f} us {limit / seconds:5.0%} of the {bound} limit")


if __name__ == "__main__":
    main()
