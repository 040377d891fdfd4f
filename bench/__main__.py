"""Times pippin beside ONNX Runtime, OpenVINO and ncnn on the CPU, with the same threads."""

import argparse
import json
import statistics
import sys
from dataclasses import asdict
from pathlib import Path

from bench.settings import Settings, add_common_arguments
from bench.turns import PEER_FILES, PIPPIN, Result, compare, peers_in, prepare, run

ENGINES = [*PIPPIN, *PEER_FILES]
GROUPS = ("standard", "wider", "others", "published", "twins", "all")
ROW = "{:18} {:14} {:>10} {:>9} {:>13} {:>8} {:>8} {:>8}"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/benchmark", description=__doc__)
    parser.add_argument(
        "workloads", nargs="*", default=["standard"], help=f"names, or one of {', '.join(GROUPS)}"
    )
    parser.add_argument(
        "--engines", type=lambda text: text.split(","), default=ENGINES, help=",".join(ENGINES)
    )
    parser.add_argument("--precision", choices=["full", "fast"], default="full")
    parser.add_argument("--memory", help="pippin's budget")
    parser.add_argument("--batch", type=int, help="in place of each workload's own")
    parser.add_argument("--format", choices=["mlpackage", "mlmodel"], default="mlpackage")
    parser.add_argument("--json", type=Path, help="also write the results here")
    add_common_arguments(parser)
    arguments = parser.parse_args()
    if unknown := set(arguments.engines) - set(ENGINES):
        parser.error(f"unknown engines: {', '.join(unknown)}")
    return arguments


def workload_names(words: list[str], batch: int | None) -> list[str]:
    names: list[str] = []
    for word in words:
        names += (
            run([sys.executable, "-m", "bench.export", word]).split() if word in GROUPS else [word]
        )
    return [f"{name}-x{batch}" if batch and batch > 1 else name for name in names]


def speedup(results: dict[str, Result], engine: str) -> float | None:
    """How many times as fast as the fastest peer."""
    peers = [result.median_seconds for result in peers_in(results).values()]
    return min(peers) / results[engine].median_seconds if peers and engine in results else None


def print_rows(name: str, results: dict[str, Result]) -> None:
    for engine, result in results.items():
        ratio = speedup(results, engine)
        print(
            ROW.format(
                name,
                engine,
                f"{result.median_seconds * 1e3:.3f}",
                f"{result.load_seconds * 1e3:.1f}",
                f"{result.first_result_seconds * 1e3:.1f}",
                f"{result.resident_bytes / 1e6:.0f}",
                "" if result.error is None else f"{result.error:.0e}",
                f"{ratio:.2f}x" if ratio else "",
            ),
            flush=True,
        )
        name = ""


def main() -> int:
    arguments = parse_arguments()
    settings = Settings(
        arguments.threads,
        arguments.precision,
        arguments.memory,
        arguments.format,
        arguments.seconds,
    )
    print(
        f"{settings.threads} threads, {settings.precision} precision, {arguments.rounds} turns each"
    )
    print(
        ROW.format(
            "workload", "engine", "time ms", "load ms", "to result ms", "peak MB", "error", "speed"
        )
    )
    table: dict[str, dict[str, Result]] = {}
    for name in workload_names(arguments.workloads, arguments.batch):
        folder = prepare(name, arguments.folder.resolve(), arguments.engines, settings)
        table[name] = compare(
            folder, arguments.engines, settings, arguments.rounds, arguments.build
        )
        print_rows(name, table[name])

    ratios = {
        name: ratio for name, results in table.items() if (ratio := speedup(results, "pippin"))
    }
    if ratios:
        mean = statistics.geometric_mean(ratios.values())
        print(f"geometric mean over the fastest peers: {mean:.2f}x")
    if arguments.json:
        arguments.json.write_text(json.dumps(table, indent=1, default=asdict))
    if arguments.chart:
        from bench.charts import draw_speedups

        draw_speedups(ratios, arguments.chart)
    wanted = set(arguments.engines) & set(PIPPIN)
    return 0 if all(wanted <= set(results) for results in table.values()) else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except RuntimeError as error:
        sys.exit(str(error))
