"""Runs engines in turns, each turn in a new process, so that all meet the same machine."""

import json
import os
import statistics
import subprocess
import sys
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path

from bench.settings import ROOT, Settings

PIPPIN = ("pippin", "pippin-python")
PEER_FILES = {
    "onnxruntime": ("model.onnx",),
    "openvino": ("model.onnx", "model.tflite"),
    "ncnn": ("ncnn",),
    "litert": ("model.tflite",),
}

# A peer that is further off computes something else, and its time means nothing.
WRONG = 0.1


@dataclass(frozen=True)
class Result:
    """Medians over the turns."""

    median_seconds: float
    load_seconds: float
    first_seconds: float
    resident_bytes: float
    error: float | None = None
    peak_bytes: float | None = None

    @property
    def first_result_seconds(self) -> float:
        return self.load_seconds + self.first_seconds


def prepare(name: str, root: Path, engines: Iterable[str], settings: Settings) -> Path:
    """Exports what the engines need and the folder lacks."""
    folder = root / name
    files = {"data", f"model.{settings.suffix}"}
    files |= {PEER_FILES[engine][0] for engine in engines if engine in PEER_FILES} - {
        "model.tflite"
    }
    if not (folder / "coreml").is_dir() and not all((folder / file).exists() for file in files):
        print(f"exporting {name}", file=sys.stderr)
        run([sys.executable, "-m", "bench.export", name, str(folder), *sorted(files)])
    # Or an engine's first turn might wait for the disk.
    for file in filter(Path.is_file, folder.rglob("*")):
        file.read_bytes()
    return folder


def run(command: list[str], build: Path | None = None) -> str:
    environment = os.environ | ({"PYTHONPATH": str(build / "python")} if build else {})
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    if done.returncode != 0:
        raise RuntimeError((done.stderr.strip() or f"status {done.returncode}").splitlines()[-1])
    return done.stdout


def _take_turn(engine: str, folder: Path, settings: Settings, build: Path) -> dict[str, float]:
    if engine == "pippin":
        command = [str(build / "cli/pippin"), "bench", *settings.pippin_arguments(folder)]
        command += ["--json", "--seconds", str(settings.seconds)]
    else:
        command = [
            sys.executable,
            "-m",
            "bench.worker",
            engine,
            str(folder),
            json.dumps(asdict(settings)),
        ]
    return dict(json.loads(run(command, build).splitlines()[-1]))


def compare(
    folder: Path, engines: Iterable[str], settings: Settings, rounds: int, build: Path
) -> dict[str, Result]:
    """Leaves out engines that lack a file for the workload, and, with a word, those that fail."""
    turns: dict[str, list[dict[str, float]]] = {
        engine: []
        for engine in engines
        if engine in PIPPIN or any((folder / file).exists() for file in PEER_FILES[engine])
    }
    for _ in range(rounds):
        for engine in list(turns):
            try:
                turn = _take_turn(engine, folder.resolve(), settings, build.resolve())
                if engine not in PIPPIN and not turn["error"] < WRONG:
                    raise RuntimeError(f"its result is off by {turn['error']:.2g}")
                turns[engine].append(turn)
            except RuntimeError as error:
                print(f"{folder.name}: {engine} is left out: {error}", file=sys.stderr)
                del turns[engine]
    return {
        engine: Result(
            **{
                field: statistics.median(turn[field] for turn in taken)
                for field in Result.__dataclass_fields__
                if field in taken[0]
            }
        )
        for engine, taken in turns.items()
    }


def peers_in(results: dict[str, Result]) -> dict[str, Result]:
    return {engine: result for engine, result in results.items() if engine not in PIPPIN}
