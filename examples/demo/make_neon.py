"""Writes neon.mlpackage, which makes a picture's edges glow, and flower.png to try it on."""

import logging
import os
import sys
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

WIDTH, HEIGHT = 1280, 720


def draw_flower() -> Image.Image:
    y, x = (np.mgrid[:HEIGHT, :WIDTH] - np.array([HEIGHT, WIDTH])[:, None, None] / 2) / HEIGHT
    radius, angle = np.hypot(x, y), np.arctan2(y, x)
    ring = np.floor(radius * 14 / (1 + 0.22 * np.cos(7 * angle + 6 * radius)))
    channels = [128 + 120 * np.cos(1.1 * ring + shift) for shift in (0, 2.1, 4.2)]
    return Image.fromarray(np.stack(channels, axis=-1).astype(np.uint8))


def per_color(*kernels: NDArray[Any]) -> NDArray[np.float32]:
    """Weights that apply the kernels to red, green and blue alike."""
    return np.array([[kernel] for _ in range(3) for kernel in kernels], np.float32)


def save_neon(path: Path) -> None:
    # coremltools warns of each missing Apple library, and draws progress bars.
    logging.getLogger("coremltools").setLevel(logging.ERROR)
    os.environ["TQDM_DISABLE"] = "1"
    import coremltools as ct
    from coremltools.converters.mil import Builder as mb

    sobel = np.outer([1, 2, 1], [-1, 0, 1]) / 4
    bell = np.exp(-(np.arange(-7, 8) ** 2) / 32)
    shape = (1, 3, HEIGHT, WIDTH)

    def neon(picture: Any) -> Any:
        slopes = mb.conv(x=picture, weight=per_color(sobel, sobel.T), groups=3, pad_type="same")
        squares = mb.conv(x=mb.square(x=slopes), weight=np.ones((3, 2, 1, 1), np.float32), groups=3)
        edges = mb.sqrt(x=squares, name="edges")
        blur = per_color(4 * np.outer(bell, bell) / bell.sum() ** 2)
        glow = mb.conv(x=edges, weight=blur, groups=3, pad_type="same", name="glow")
        return mb.add(x=edges, y=glow, name="neon")

    program = mb.program([mb.TensorSpec(shape)], opset_version=ct.target.iOS16)(neon)
    program.functions["main"].set_output_types([ct.ImageType("neon")])
    ct.convert(
        program,
        inputs=[ct.ImageType("picture", shape)],
        compute_precision=ct.precision.FLOAT32,
        minimum_deployment_target=ct.target.iOS16,
        skip_model_load=True,
    ).save(str(path))


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    draw_flower().save(folder / "flower.png")
    save_neon(folder / "neon.mlpackage")
