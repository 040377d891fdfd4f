"""What one benchmark run is asked for, and where a workload's files are."""

import argparse
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

ROOT = Path(__file__).resolve().parents[1]
SHARED_MODELS = ROOT.parent / "shared" / "models"


@dataclass(frozen=True)
class Settings:
    threads: int
    precision: Literal["full", "fast"] = "full"
    memory: str | None = None
    suffix: str = "mlpackage"
    seconds: float = 1

    def coreml_model(self, folder: Path) -> Path:
        preferred = folder / f"model.{self.suffix}"
        return preferred if preferred.exists() else min(folder.glob("model.ml*"))

    @staticmethod
    def coreml_data(folder: Path) -> tuple[dict[str, Path], str, Path]:
        """The input files by name, the output to compare, and the file with its right value.

        A real model's twin has other inputs and outputs, so the model has data of its own.
        """
        data = folder / "coreml" if (folder / "coreml").is_dir() else folder / "data"
        # A picture takes the place of the array of its name.
        files = sorted(data.glob("[0-9].*"), key=lambda file: file.suffix)
        expected = min(data.glob("expected*.npy"))
        output = expected.stem.partition(".")[2] or "y"
        return {file.stem.partition(".")[2]: file for file in files}, output, expected

    def pippin_arguments(self, folder: Path) -> list[str]:
        """The model, inputs and options, as every pippin command takes them."""
        words = [str(self.coreml_model(folder)), "--compute-units", "cpu"]
        words += ["--threads", str(self.threads), "--precision", self.precision]
        for name, file in self.coreml_data(folder)[0].items():
            words += ["-i", f"{name}={file}"]
        return words + (["--memory", self.memory] if self.memory else [])


def add_common_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=3, help="turns that each engine takes")
    parser.add_argument("--seconds", type=float, default=1, help="of predictions in each turn")
    parser.add_argument(
        "--folder",
        type=Path,
        default=os.environ.get("PIPPIN_BENCH", ROOT / "out/bench"),
        help="keeps the exported models",
    )
    parser.add_argument("--build", type=Path, default=ROOT / "build/dev", help="holds pippin")
    parser.add_argument("--chart", type=Path, help="also draw the results, as SVG or PNG")
