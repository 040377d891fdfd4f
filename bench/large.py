"""Writes a model for one large picture, and such a picture: `python -m bench.large NAME FOLDER`."""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import coremltools as ct
from PIL import Image

from bench.coreml import save_coreml
from bench.settings import SHARED_MODELS
from bench.workloads import WORKLOADS, picture

SIZES = {"style-1200-alone": (1200, 1200), "style-3796": (3796, 3796), "waifu2x-24mp": (4000, 6000)}


def write(name: str, folder: Path) -> None:
    height, width = SIZES[name]
    if name.startswith("style"):
        workload = replace(WORKLOADS["style-1200"], shapes={"image": (1, 3, height, width)})
        save_coreml(workload, folder / "model.mlpackage")
    else:
        spec = ct.utils.load_spec(str(SHARED_MODELS / "waifu2x/anime_noise1_model.mlmodel"))
        spec.description.input[0].type.multiArrayType.shape[1:] = [height, width]
        (folder / "model.mlmodel").write_bytes(spec.SerializeToString())
    Image.fromarray(picture(height, width)).save(folder / "picture.png", compress_level=1)


if __name__ == "__main__":
    target = Path(sys.argv[2])
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = Path(tempfile.mkdtemp(dir=target.parent))
    write(sys.argv[1], draft)
    draft.rename(target)
