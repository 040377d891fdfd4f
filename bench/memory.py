"""Runs style-1200 under memory budgets, beside the peers, and then two very large pictures."""

import argparse
import json
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from bench.settings import SHARED_MODELS, Settings, add_common_arguments
from bench.turns import PEER_FILES, compare, prepare, run

BUDGETS = "default,200MB,120MB,80MB,50MB,min,fast:default,fast:50MB,fast:min"
ROW = "{:34} {:>10} {:>11} {:>12} {:>8}"


def whole_run(build: Path, arguments: list[str]) -> tuple[int, float]:
    """The peak resident bytes and the seconds of `pippin run`, from a PNG to a PNG."""
    with tempfile.TemporaryDirectory() as scratch:
        # A process that is forked from Python would start with Python's peak.
        timer = ["time", "--format", "%M %e", "--output", f"{scratch}/usage"]
        run([*timer, str(build / "cli/pippin"), "run", *arguments, "-o", f"{scratch}/out.png"])
        kibibytes, seconds = Path(scratch, "usage").read_text().split()
    return int(kibibytes) * 1024, float(seconds)


def print_row(
    label: str, seconds: float, planned: float | None, resident: float, peer: float | None
) -> None:
    megabytes = ["" if size is None else f"{size / 1e6:.1f}" for size in (planned, resident)]
    print(
        ROW.format(label, f"{seconds:.2f}", *megabytes, f"{peer / seconds:.2f}x" if peer else ""),
        flush=True,
    )


def sweep(arguments: argparse.Namespace, settings: Settings) -> None:
    folder = prepare("style-1200", arguments.folder, PEER_FILES, settings)
    peers = compare(folder, PEER_FILES, settings, arguments.rounds, arguments.build)
    fastest = min(result.median_seconds for result in peers.values())
    for engine, result in peers.items():
        print_row(engine, result.median_seconds, None, result.resident_bytes, fastest)

    lines: dict[str, list[tuple[float, float]]] = {}
    for word in arguments.budgets.split(","):
        precision, _, budget = word.rpartition(":")
        own = replace(
            settings,
            precision="fast" if precision else "full",
            memory=None if budget == "default" else budget,
        )
        for result in compare(folder, ["pippin"], own, arguments.rounds, arguments.build).values():
            resident, _ = whole_run(arguments.build, own.pippin_arguments(folder))
            print_row(
                f"pippin, {own.precision}, {budget}",
                result.median_seconds,
                result.peak_bytes,
                resident,
                fastest,
            )
            lines.setdefault(f"pippin, {own.precision} precision", []).append(
                (resident, result.median_seconds)
            )
    if arguments.chart:
        from bench.charts import draw_budgets

        draw_budgets(lines, peers, arguments.chart)


def run_large(
    name: str, arguments: argparse.Namespace, settings: Settings, extra: list[str]
) -> None:
    """Its time is the whole process's, with reading and writing the picture."""
    folder = arguments.folder / name
    if not folder.exists():
        run([sys.executable, "-m", "bench.large", name, str(folder)])
    words = [str(settings.coreml_model(folder)), "-i", str(folder / "picture.png"), *extra]
    words += ["--threads", str(settings.threads), "--compute-units", "cpu"]
    plan = json.loads(run([str(arguments.build / "cli/pippin"), "explain", "--json", *words]))
    resident, seconds = whole_run(arguments.build, words)
    print_row(f"{name}, {extra[1]}, whole run", seconds, plan["peak_bytes"], resident, None)


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/benchmark memory", description=__doc__)
    parser.add_argument("--budgets", default=BUDGETS, help="empty for none; default: " + BUDGETS)
    parser.add_argument("--no-large", action="store_true", help="leave out the large pictures")
    add_common_arguments(parser)
    arguments = parser.parse_args()
    arguments.folder, arguments.build = arguments.folder.resolve(), arguments.build.resolve()
    settings = Settings(arguments.threads, seconds=arguments.seconds)
    print(ROW.format("", "seconds", "planned MB", "resident MB", "speed"))
    if arguments.budgets:
        sweep(arguments, settings)
    if arguments.no_large:
        return
    run_large("style-1200-alone", arguments, settings, ["--memory", "80MB"])
    run_large("style-3796", arguments, settings, ["--memory", "800MB"])
    if SHARED_MODELS.is_dir():
        run_large("waifu2x-24mp", arguments, settings, ["--memory", "32MB", "--white", "1"])


if __name__ == "__main__":
    main()
