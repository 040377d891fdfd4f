"""Times single operations on an NVIDIA GPU beside PyTorch's own kernels. See docs/gpu.md."""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path

import pippin
import torch
from torch import Tensor, nn
from torch.nn import functional

from bench.coreml import save_coreml
from bench.gpu import captured, model_path, seconds_per_call
from bench.settings import ROOT
from bench.workloads import OUTPUT, Workload


class Calling(nn.Module):
    def __init__(self, function: Callable[..., Tensor]) -> None:
        super().__init__()
        self.function = function

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.function(*inputs)


class Recurring(nn.Module):
    def __init__(self, kind: Callable[[int, int], nn.Module], units: int) -> None:
        super().__init__()
        self.layer = kind(64, units)

    def forward(self, x: Tensor) -> Tensor:
        result: Tensor = self.layer(x)[0]
        return result


def layer(name: str, make: Callable[[], nn.Module], *shapes: tuple[int, ...]) -> Workload:
    return Workload(name, make, {f"x{i}": shape for i, shape in enumerate(shapes)})


def call(name: str, function: Callable[..., Tensor], *shapes: tuple[int, ...]) -> Workload:
    return layer(name, partial(Calling, function), *shapes)


def indices(x: Tensor) -> Tensor:
    return (x * 512).abs().int().clamp(max=1499).long()


_ATTEND = functional.scaled_dot_product_attention

CASES = [
    call("mean-rows", lambda x: x.mean(1), (4099, 2051)),
    call("mean-columns", lambda x: x.mean(0), (4099, 2051)),
    call("argmax-channels", lambda x: x.argmax(1), (1, 21, 513, 513)),
    call("softmax-rows", lambda x: x.softmax(1), (4099, 1001)),
    call("softmax-long", lambda x: x.softmax(1), (2, 50257)),
    layer("layer-norm", partial(nn.LayerNorm, 1000), (4099, 1000)),
    layer("group-norm", partial(nn.GroupNorm, 32, 320), (2, 320, 64, 64)),
    call("gather", lambda x, at: x[indices(at)], (1500, 770), (4001,)),
    call("scatter", lambda x, y: x.scatter_add(0, indices(y), y), (1500, 64), (20001, 64)),
    call("transpose", lambda x: x.t().contiguous(), (3001, 2003)),
    call("resize", partial(functional.interpolate, scale_factor=2), (1, 64, 201, 203)),
    layer("max-pool", partial(nn.MaxPool2d, 3, 2, 1), (4, 64, 225, 227)),
    layer("depthwise", partial(nn.Conv2d, 96, 96, 3, groups=96), (4, 96, 151, 153)),
    call("sort", lambda x: x.sort(1)[0], (64, 4099)),
    call("top-k", lambda x: x.topk(50, 1)[0], (1, 50257)),
    call("cumsum-rows", lambda x: x.cumsum(1), (20001, 251)),
    call("cumsum-columns", lambda x: x.cumsum(0), (2001, 1003)),
    layer("product-large", partial(nn.Linear, 4096, 4096), (4096, 4096)),
    layer("product-odd", partial(nn.Linear, 1001, 1003), (1005, 1001)),
    layer("product-deep", partial(nn.Linear, 16384, 256), (32, 16384)),
    layer("product-row", partial(nn.Linear, 4096, 4096), (1, 4096)),
    call("attention-long", _ATTEND, *[(1, 8, 4096, 64)] * 3),
    call("attention-cross", _ATTEND, (2, 8, 4096, 40), *[(2, 8, 77, 40)] * 2),
    layer("gru-128", partial(Recurring, nn.GRU, 128), (101, 4, 64)),
    layer("lstm-1024", partial(Recurring, nn.LSTM, 1024), (50, 2, 64)),
    layer("lstm-512-x16", partial(Recurring, nn.LSTM, 512), (50, 16, 64)),
]


def row(workload: Workload, folder: Path) -> str:
    path = model_path(folder, workload.name)
    if not path.exists():
        save_coreml(workload, path, float16=True)
    inputs = {key: torch.from_numpy(x).half().cuda() for key, x in workload.inputs().items()}
    graph, theirs = captured(partial(workload.module().half().cuda(), *inputs.values()))
    stream = torch.cuda.current_stream()
    ours = torch.full(theirs.shape, torch.nan, dtype=torch.float16, device="cuda")
    session = pippin.load(path, compute_units="gpu").session()
    session.bind(inputs, {OUTPUT: ours}, stream=stream.cuda_stream)
    own, peer = (
        seconds_per_call(each, stream.synchronize, 20) for each in (session.predict, graph.replay)
    )
    cells = f"{own * 1e6:.1f} | {peer * 1e6:.1f} | {peer / own:.2f}x"
    return f"| {workload.name} | {cells} | {(ours - theirs).abs().max() / theirs.abs().max():.0e} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=ROOT / "out/bench", help="keeps the models")
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    torch.set_grad_enabled(False)
    print("| operation | pippin, us | PyTorch | speed | difference |\n|---|---|---|---|---|")
    for workload in CASES:
        print(row(workload, folder), flush=True)


if __name__ == "__main__":
    main()
