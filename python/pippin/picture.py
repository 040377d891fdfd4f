"""Pictures in the caller's own memory."""

from dataclasses import dataclass
from typing import Any, Literal

PixelFormat = Literal["gray", "gray_float16", "rgb", "bgr", "rgba", "bgra", "argb", "abgr"]


@dataclass(frozen=True)
class Picture:
    """Pixels with their channel order, such as `Picture(frame, "bgr")` for one of OpenCV's.

    `pixels` is an array (height, width, channels), or (height, width) if gray. Its rows may be
    padded. Alpha is ignored in inputs, and 255 in outputs.
    """

    pixels: Any
    format: PixelFormat
