"""Times a 500-tree ensemble in pippin, XGBoost and ONNX Runtime: `python -m bench.trees`."""

import argparse
import json
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import pippin
import xgboost
from coremltools.proto.Model_pb2 import Model
from onnx import TensorProto, helper

Node = tuple[int, int, int, int, int, float, bool]
"""Tree, id, left child (-1 in a leaf), right child, feature, threshold or value, NaN goes left."""


def train(rows: np.ndarray, trees: int, depth: int) -> xgboost.Booster:
    rng = np.random.default_rng(1)
    weights = rng.standard_normal((rows.shape[1], 8))
    target = np.sin(rows @ weights / 4).sum(1) + 0.3 * rng.standard_normal(len(rows))
    settings = {"max_depth": depth, "eta": 0.05, "base_score": 0, "seed": 0, "nthread": 1}
    return xgboost.train(settings, xgboost.DMatrix(rows, target, nthread=1), trees)


def nodes_of(booster: xgboost.Booster) -> list[Node]:
    trees = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"]["trees"]
    keys = "left_children", "right_children", "split_indices", "split_conditions", "default_left"
    return [
        (tree["id"], index, left, right, feature, float(np.float32(value)), bool(missing))
        for tree in trees
        for index, (left, right, feature, value, missing) in enumerate(
            zip(*(tree[key] for key in keys), strict=True)
        )
    ]


def core_ml_model(nodes: list[Node], features: int) -> bytes:
    model = Model(specificationVersion=1)
    model.description.input.add(name="x", type={"multiArrayType": {"shape": [features]}})
    model.description.output.add(name="y", type={"doubleType": {}})
    ensemble = model.treeEnsembleRegressor.treeEnsemble
    ensemble.numPredictionDimensions = 1
    for tree, index, left, right, feature, value, missing in nodes:
        node = ensemble.nodes.add(treeId=tree, nodeId=index)
        if left < 0:
            node.nodeBehavior = node.LeafNode
            node.evaluationInfo.add(evaluationValue=value)
        else:
            node.nodeBehavior = node.BranchOnValueLessThan
            node.branchFeatureIndex, node.branchFeatureValue = feature, value
            node.trueChildNodeId, node.falseChildNodeId = left, right
            node.missingValueTracksTrueChild = missing
    return bytes(model.SerializeToString())


def onnx_model(nodes: list[Node], features: int) -> bytes:
    tree, index, left, right, feature, value, missing = map(np.array, zip(*nodes, strict=True))
    leaf = left < 0
    ensemble = helper.make_node(
        "TreeEnsembleRegressor",
        ["x"],
        ["y"],
        domain="ai.onnx.ml",
        n_targets=1,
        nodes_treeids=tree,
        nodes_nodeids=index,
        nodes_modes=np.where(leaf, "LEAF", "BRANCH_LT").tolist(),
        nodes_featureids=feature,
        nodes_values=value,
        nodes_truenodeids=left.clip(0),
        nodes_falsenodeids=right.clip(0),
        nodes_missing_value_tracks_true=missing.astype(int),
        target_treeids=tree[leaf],
        target_nodeids=index[leaf],
        target_ids=[0] * leaf.sum(),
        target_weights=value[leaf],
    )
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, [None, features])
    y = helper.make_tensor_value_info("y", TensorProto.FLOAT, [None, 1])
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("ai.onnx.ml", 3)]
    graph = helper.make_graph([ensemble], "trees", [x], [y])
    return bytes(helper.make_model(graph, opset_imports=opsets, ir_version=9).SerializeToString())


def report(title: str, engines: dict[str, Callable[[Any], Any]], batches: np.ndarray) -> None:
    """The engines take turns. Each time is the median, over the turns, of the mean per batch."""
    turns: dict[str, list[float]] = {name: [] for name in engines}
    for _ in range(5):
        for name, predict in engines.items():
            start = time.perf_counter()
            for batch in batches:
                predict(batch)
            turns[name].append((time.perf_counter() - start) / len(batches))
            time.sleep(0.2)  # Lets its threads stop spinning.
    times = {name: statistics.median(seconds) for name, seconds in turns.items()}
    ratio = min(seconds for name, seconds in times.items() if name != "pippin") / times["pippin"]
    figures = ", ".join(f"{name} {seconds * 1e3:.4g} ms" for name, seconds in times.items())
    print(f"{title}: {figures}; {ratio:.1f}x the faster peer")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {
        "trees": 500,
        "depth": 6,
        "features": 30,
        "rows": 100_000,
        "threads": 2,
    }.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    settings = parser.parse_args()

    rng = np.random.default_rng(0)
    booster = train(
        rng.standard_normal((20_000, settings.features)), settings.trees, settings.depth
    )
    booster.set_param({"nthread": settings.threads})
    nodes = nodes_of(booster)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "trees.mlmodel")
        path.write_bytes(core_ml_model(nodes, settings.features))
        model = pippin.load(path, threads=settings.threads)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = settings.threads
    session = onnxruntime.InferenceSession(onnx_model(nodes, settings.features), options)

    engines: dict[str, Callable[[Any], Any]] = {
        "pippin": lambda x: model.predict_table({"x": x})["y"],
        "XGBoost": booster.inplace_predict,
        "ONNX Runtime": lambda x: session.run(None, {"x": x})[0],
    }
    rows = rng.standard_normal((settings.rows, settings.features), np.float32)
    for predict in engines.values():
        np.testing.assert_allclose(predict(rows).ravel(), booster.inplace_predict(rows), atol=1e-4)
    print(f"{settings.trees} trees, {len(nodes)} nodes, {settings.threads} threads")
    report(f"{settings.rows} rows", engines, rows[None])
    engines["pippin"] = lambda x: model.predict({"x": x[0]})
    report("1 row", engines, rows[:1000, None])


if __name__ == "__main__":
    main()
