"""Scores a table on a Ray cluster: python score_with_ray.py MODEL rows.csv results/

The model is pickled and sent to the workers, so only this machine needs its file. Set RAY_ADDRESS
to use a running cluster; without it, Ray starts one here.
"""

import argparse
from typing import Any

import pippin
import ray


class Scorer:
    def __init__(self, model: pippin.Model) -> None:
        self.model = model

    def __call__(self, rows: Any) -> Any:
        return rows.join(self.model.predict_table(rows), rsuffix="_predicted")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("table", help="a CSV file, or a folder of them")
    parser.add_argument("results", help="a folder for CSV files")
    parser.add_argument("--workers", type=int, default=1)
    arguments = parser.parse_args()

    # Ray gives each worker one core.
    model = pippin.load(arguments.model, threads=1)
    ray.data.read_csv(arguments.table).map_batches(
        Scorer,
        fn_constructor_args=[model],
        batch_format="pandas",
        batch_size=4096,
        compute=ray.data.ActorPoolStrategy(size=arguments.workers),
    ).write_csv(arguments.results)


if __name__ == "__main__":
    main()
