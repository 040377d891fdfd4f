"""Conversions that the native module leaves to NumPy and Pillow."""

from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from .errors import InputError
from .picture import Picture, PixelFormat

# In the order of the C++ enumeration.
_FORMATS: tuple[str, ...] = get_args(PixelFormat)


def as_array(value: Any, name: str) -> NDArray[Any]:
    """A copy of numbers that can't be used where they are."""
    if hasattr(value, "detach"):
        value = value.detach()
        value = value.resolve_neg() if hasattr(value, "resolve_neg") else value
        value = value.float() if "bfloat16" in str(value.dtype) else value
    try:
        array = np.asarray(value)
    except (TypeError, ValueError) as error:
        raise InputError(f"input '{name}': expected an array of numbers: {error}") from error
    if isinstance(value, Image.Image) or array.dtype.kind not in "biuf":
        given = f"an array of {array.dtype}" if array.ndim else type(value).__name__
        given = "a picture" if isinstance(value, Image.Image) else given
        raise InputError(f"input '{name}': expected an array of numbers, got {given}")
    is_integer = array.dtype.kind != "f" and array.max(initial=0) <= np.iinfo(np.int64).max
    return array.astype(np.int64 if is_integer else np.float64)


def obstacle(value: Any, written: bool) -> str:
    """What an object is, with the reason why its memory can't be used."""
    try:
        array = np.asarray(memoryview(value))
    except (TypeError, ValueError):
        dtype = getattr(value, "dtype", None)
        return type(value).__name__ + (f" of {dtype}" if dtype is not None else "")
    faults = {
        "a read-only one": written and not array.flags.writeable,
        f"one of {array.ndim} axes; the limit is 8": array.ndim > 8,
        "one in another byte order": not array.dtype.isnative,
        "one that isn't aligned": not array.flags.aligned,
    }
    return next((fault for fault, holds in faults.items() if holds), f"one of {array.dtype}")


def _pil_pixels(image: Image.Image, gray: bool) -> NDArray[Any]:
    if image.mode == "F":
        return np.asarray(image).astype(np.float16)
    if image.mode.startswith("I"):
        # Pillow's own conversion clips 16-bit samples instead of scaling them.
        return np.asarray(np.rint(np.asarray(image).clip(0, 65535) / 257), dtype=np.uint8)
    if image.mode not in (("L",) if gray else ("L", "RGB", "RGBA")):
        image = image.convert("L" if gray else "RGBA")
    return np.asarray(image)


def _array_in_place(value: Any, name: str) -> NDArray[Any]:
    try:
        if hasattr(value, "__array__"):
            return np.asarray(value)
        if hasattr(value, "__dlpack__"):
            return np.from_dlpack(value)
        return np.asarray(memoryview(value))
    except (TypeError, BufferError, RuntimeError) as error:
        given = type(value).__name__
        raise InputError(f"'{name}': expected a PIL image or an array, got {given}") from error


def as_pixels(value: Any, name: str, gray: bool, in_place: bool) -> tuple[NDArray[Any], int]:
    """An array (height, width, channels) with adjacent pixels, and the number of its format."""
    pixel_format: str | None = None
    if isinstance(value, Picture):
        value, pixel_format = value.pixels, value.format.lower()
    if isinstance(value, Image.Image):
        if in_place:
            raise InputError(f"'{name}': a PIL image can't be used in place; give a NumPy array")
        value = _pil_pixels(value, gray)
    pixels = _array_in_place(value, name)
    given = f"{pixels.dtype} array {pixels.shape}"
    pixels = pixels[:, :, np.newaxis] if pixels.ndim == 2 else pixels
    channels = pixels.shape[2] if pixels.ndim == 3 else 0
    if pixel_format is None:
        plain = "gray_float16" if pixels.dtype == np.float16 else "gray"
        pixel_format = {1: plain, 4: "rgba"}.get(channels, "rgb")
    if pixel_format not in _FORMATS:
        raise InputError(f"'{name}': the pixel format must be one of {', '.join(_FORMATS)}")

    dtype = np.dtype(np.float16 if pixel_format == "gray_float16" else np.uint8)
    expected = 1 if pixel_format.startswith("gray") else len(pixel_format)
    if pixels.dtype != dtype or channels != expected:
        wanted = f"{dtype} array (height, width, {expected})"
        raise InputError(f"'{name}': expected a picture, such as a {wanted}, got {given}")
    repeats_rows = len(pixels) > 1 and abs(pixels.strides[0]) < pixels[0].nbytes
    if repeats_rows or not pixels[:1].flags.c_contiguous:
        if in_place:
            raise InputError(f"'{name}': the pixels of each row must lie side by side")
        pixels = np.ascontiguousarray(pixels)
    return pixels, _FORMATS.index(pixel_format)


def to_pil(pixels: NDArray[np.uint8], pixel_format: str) -> Image.Image:
    """From the bytes of a result, (height, width, bytes per pixel)."""
    if pixel_format == "gray_float16":
        return Image.fromarray(pixels.view(np.float16)[:, :, 0].astype(np.float32))
    return Image.fromarray(pixels[:, :, 0] if pixel_format == "gray" else pixels)
