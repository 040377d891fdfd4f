"""Trees, linear models, support vector machines and neighbours, against scikit-learn and NumPy."""

import operator

import coremltools as ct
import numpy as np
import pippin
import pytest
from scipy.special import expit, ndtr, softmax
from sklearn import ensemble as forests
from sklearn import linear_model, neighbors, svm
from specs import branch, ensemble, leaf, spec

RNG = np.random.default_rng(0)
# scikit-learn's trees compare in float32.
X, ROWS = RNG.standard_normal((2, 600, 5)).astype(np.float32).astype(float)
TARGET = X @ [1, -2, 0.5, 0, 1] + np.sin(3 * X[:, 3]) + RNG.standard_normal(600)
CLASSES = {
    2: np.where(TARGET > 0, 9, 4),
    3: np.array(["a", "b", "c"])[np.digitize(TARGET, [-1, 1])],
}


def by_row(model, rows, output):
    return [model.predict({"x": row})[output] for row in rows]


@pytest.mark.parametrize(
    "estimator",
    [
        linear_model.Ridge(),
        forests.GradientBoostingRegressor(n_estimators=40, max_depth=5, random_state=0),
        forests.RandomForestRegressor(5, random_state=0),
        *(svm.SVR(kernel=kernel, coef0=0.3) for kernel in ("linear", "rbf", "poly", "sigmoid")),
    ],
    ids=str,
)
def test_regressor(load_model, estimator):
    model = load_model(ct.converters.sklearn.convert(estimator.fit(X, TARGET), "x", "y"))
    expected = estimator.predict(ROWS)
    np.testing.assert_allclose(model.predict_table({"x": ROWS})["y"], expected, atol=1e-9)
    np.testing.assert_allclose(by_row(model, ROWS[:20], "y"), expected[:20], atol=1e-9)


@pytest.mark.filterwarnings("ignore:'multi_class' was deprecated")
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "estimator",
    [
        linear_model.LogisticRegression(multi_class="ovr"),
        forests.GradientBoostingClassifier(n_estimators=10, random_state=0),
        forests.RandomForestClassifier(5, min_samples_leaf=7, random_state=0),
        svm.SVC(probability=True, random_state=0),
    ],
    ids=str,
)
def test_classifier(load_model, estimator, classes):
    estimator.fit(X, CLASSES[classes])
    model = load_model(ct.converters.sklearn.convert(estimator, "x", "y"))
    expected = estimator.predict_proba(ROWS[:50])
    given = [list(row.values()) for row in by_row(model, ROWS[:50], "classProbability")]
    if isinstance(estimator, forests.RandomForestClassifier) and classes == 3:
        expected *= estimator.n_estimators  # The converter writes each tree's votes unscaled.
    # For two classes scikit-learn iterates toward the sigmoid's value, and stops within 0.005.
    tolerance = 0.005 if isinstance(estimator, svm.SVC) and classes == 2 else 1e-6
    np.testing.assert_allclose(given, expected, atol=tolerance)
    labels = model.predict_table({"x": ROWS[:50]})["y"]
    assert list(labels) == list(estimator.classes_[np.argmax(given, 1)])


@pytest.mark.parametrize("classes", [2, 3])
def test_support_vectors_vote(load_model, classes):
    estimator = svm.SVC(kernel="poly").fit(X, CLASSES[classes])
    model = load_model(ct.converters.sklearn.convert(estimator, "x", "y"))
    assert list(model.predict_table({"x": ROWS})["y"]) == list(estimator.predict(ROWS))


@pytest.mark.parametrize(
    ("weights", "scheme"),
    [("uniform", "uniformWeighting"), ("distance", "inverseDistanceWeighting")],
)
def test_nearest_neighbours(load_model, weights, scheme):
    knn = dict(
        nearestNeighborsIndex={"floatSamples": [{"vector": row} for row in X]},
        numberOfNeighbors={"defaultValue": 4},
        stringClassLabels={"vector": CLASSES[3]},
        **{scheme: {}},
    )
    model = load_model(
        spec({"x": (5,)}, {"y": str, "p": {str: float}}, kNearestNeighborsClassifier=knn)
    )
    estimator = neighbors.KNeighborsClassifier(4, weights=weights).fit(X, CLASSES[3])
    rows = np.concatenate([ROWS, X[:5]])
    assert list(model.predict_table({"x": rows})["y"]) == list(estimator.predict(rows))
    given = [list(row.values()) for row in by_row(model, rows, "p")]
    np.testing.assert_allclose(given, estimator.predict_proba(rows), atol=1e-6)


def test_sparse_support_vectors(load_model):
    vectors = [{"nodes": [{"index": 1, "value": 2}]}, {"nodes": [{"index": 3, "value": -1}]}]
    machine = {
        "kernel": {"rbfKernel": {"gamma": 0.1}},
        "sparseSupportVectors": {"vectors": vectors},
        "coefficients": {"alpha": [1, -3]},
        "rho": 0.5,
    }
    model = load_model(spec({"x": (5,)}, {"y": float}, supportVectorRegressor=machine))
    distances = ((X[0] - [[2, 0, 0, 0, 0], [0, 0, -1, 0, 0]]) ** 2).sum(1)
    assert model.predict({"x": X[0]})["y"] == pytest.approx(
        np.exp(-0.1 * distances) @ [1, -3] - 0.5
    )


def test_a_machine_whose_training_failed_gives_the_probabilities_of_libsvm(load_model):
    estimator = svm.SVC(probability=True).fit(X[:60], CLASSES[2][:60])
    failed = ct.converters.sklearn.convert(estimator, "x", "y").get_spec()
    failed.supportVectorClassifier.rho[0] = np.nan
    probabilities = load_model(failed).predict({"x": X[0]})["classProbability"]
    assert probabilities == pytest.approx({4: 1e-7, 9: 1 - 1e-7})


def test_linear_classifier_with_a_reference_class(load_model):
    glm = {"weights": [{"value": row} for row in X[:2]], "offset": [1, 2]}
    glm["stringClassLabels"] = {"vector": ["a", "b", "c"]}
    model = load_model(spec({"x": (5,)}, {"y": str, "p": {str: float}}, glmClassifier=glm))
    expected = softmax([0, *(X[:2] @ ROWS[0] + [1, 2])])
    assert list(model.predict({"x": ROWS[0]})["p"].values()) == pytest.approx(expected)


@pytest.mark.parametrize(("link", "function"), [("Logit", expit), ("Probit", ndtr)])
def test_linear_regressor_with_a_link(load_model, link, function):
    glm = {
        "weights": [{"value": row} for row in X[:2]],
        "offset": [1, 2],
        "postEvaluationTransform": link,
    }
    model = load_model(spec({"x": (5,)}, {"y": (2,)}, glmRegressor=glm))
    assert model.predict({"x": ROWS[0]})["y"] == pytest.approx(function(X[:2] @ ROWS[0] + [1, 2]))


TESTS = {
    "LessThanEqual": operator.le,
    "LessThan": operator.lt,
    "GreaterThanEqual": operator.ge,
    "GreaterThan": operator.gt,
    "Equal": operator.eq,
    "NotEqual": operator.ne,
}
EDGES = [-np.inf, -1, -0.0, 0.0, 5e-324, 0.1, np.nextafter(0.1, 1), np.inf, np.nan]


def random_tree(rng, tree, leaves, values, dimensions):
    nodes, tips = [], [0]
    while len(tips) < leaves:
        children = 2 * len(nodes) + 1, 2 * len(nodes) + 2
        test, feature, value = rng.choice(list(TESTS)), rng.integers(3), rng.choice(values)
        tip = tips.pop(rng.integers(len(tips)))
        nodes.append(branch(tree, tip, test, feature, value, children, missing=rng.random() < 0.5))
        tips += children
    return nodes + [leaf(tree, tip, {d: rng.random() for d in dimensions}) for tip in tips]


def walk(nodes, row):
    node = nodes[0]
    while node["nodeBehavior"] != "LeafNode":
        x, test = (
            row[node["branchFeatureIndex"]],
            node["nodeBehavior"].removeprefix("BranchOnValue"),
        )
        passed = TESTS[test](x, node["branchFeatureValue"])
        passed = node["missingValueTracksTrueChild"] if np.isnan(x) else passed
        node = nodes[node["trueChildNodeId" if passed else "falseChildNodeId"]]
    return node["evaluationInfo"]


@pytest.mark.parametrize("values", [EDGES, np.linspace(-1, 1, 3000)], ids=["edges", "many values"])
def test_random_trees_of_every_size_and_comparison(load_model, values):
    rng = np.random.default_rng(1)
    sizes = [1, 2, 255, 256, 257, 700, *[200] * 24]
    scores = [[0], [1], [0, 1]] * 10
    trees = [random_tree(rng, i, size, values, scores[i]) for i, size in enumerate(sizes)]
    nodes = rng.permutation([node for tree in trees for node in tree])
    model = load_model(
        spec({"x": (3,)}, {"y": (2,)}, treeEnsembleRegressor=ensemble(nodes, [1, 2]))
    )
    rows = rng.choice(values, (330, 3))
    rows[rng.random(rows.shape) < 0.1] = np.nan
    expected = np.tile([1.0, 2.0], (len(rows), 1))
    for tree in trees:
        by_id = {node["nodeId"]: node for node in tree}
        for row, sums in zip(rows, expected, strict=True):
            for info in walk(by_id, row):
                sums[info["evaluationIndex"]] += info["evaluationValue"]
    np.testing.assert_array_equal(model.predict_table({"x": rows})["y"], expected)
    np.testing.assert_array_equal(by_row(model, rows, "y"), expected)


@pytest.mark.parametrize(
    ("transform", "scores", "expected"),
    [
        ("NoTransform", [0.3], [0.7, 0.3]),
        ("Regression_Logistic", [0.3], [expit(-0.3), expit(0.3)]),
        ("Classification_SoftMax", [1, 2, 900], [0, 0, 1]),
        ("Classification_SoftMaxWithZeroClassReference", [1, 2], softmax([0, 1, 2])),
    ],
)
def test_tree_transforms(load_model, transform, scores, expected):
    trees = ensemble(
        [leaf(0, 0, {0: 0})],
        scores,
        postEvaluationTransform=transform,
        int64ClassLabels={"vector": range(len(expected))},
    )
    model = load_model(
        spec({"x": float}, {"y": int, "p": {int: float}}, treeEnsembleClassifier=trees)
    )
    result = model.predict({"x": 0})
    assert list(result["p"].values()) == pytest.approx(expected)
    assert result["y"] == np.argmax(expected)


def test_tie_that_rounding_breaks_goes_to_the_first_label(load_model):
    nodes = [leaf(0, 0, {0: 0.3, 1: 0.1}), leaf(1, 0, {1: 0.2})]
    trees = ensemble(nodes, [0, 0], stringClassLabels={"vector": ["a", "b"]})
    model = load_model(spec({"x": float}, {"y": str}, treeEnsembleClassifier=trees))
    assert model.predict({"x": 0}) == {"y": "a"}


def stump(tree, low, high, **options):
    split = branch(tree, 0, "LessThan", 0, 0.5, (1, 2), **options)
    return [split, leaf(tree, 1, {0: low}), leaf(tree, 2, {0: high})]


def test_missing_values(load_model):
    trees = ensemble(stump(0, 1, 2, missing=True) + stump(1, 10, 20), [0])
    model = load_model(spec({"f0": float}, {"y": float}, treeEnsembleRegressor=trees))
    assert [model.predict({"f0": x})["y"] for x in (0, 0.5, np.nan)] == [11, 22, 21]
    for inputs in {}, {"f0": None}:
        with pytest.raises(pippin.InputError, match="f0"):
            model.predict(inputs)


@pytest.mark.parametrize(
    ("nodes", "reason"),
    [
        (stump(0, 1, 2)[:2], "tree 0 has no node 2"),
        ([*stump(0, 1, 2), leaf(0, 2, {0: 1})], "two nodes numbered 2"),
        ([branch(0, 0, "Equal", 0, 0, (0, 0))], "circle"),
        ([branch(0, 9, "Equal", 0, 0, (0, 1)), *stump(0, 1, 2)], "two parents"),
        ([leaf(0, 0, {3: 1})], "adds to score 3"),
        ([branch(0, 0, "Equal", 7, 0, (1, 2)), *stump(0, 1, 2)[1:]], "at least 8 values"),
    ],
)
def test_damaged_trees(load_model, nodes, reason):
    with pytest.raises(pippin.ModelError, match=reason):
        load_model(spec({"x": float}, {"y": float}, treeEnsembleRegressor=ensemble(nodes, [0])))


def similar(item, others, shift=0):
    scores = [{"itemId": other, "similarityScore": score} for other, score in others.items()]
    return {"itemId": item, "similarItemList": scores, "itemScoreAdjustment": shift}


def test_recommender(load_model):
    recommender = {
        "itemItemSimilarities": [
            similar(0, {1: 0.9, 2: 0.5, 3: 0.25}),
            similar(1, {0: 0.9, 3: 0.5}),
            similar(2, {}, shift=1),
        ],
        "itemStringIds": {"vector": list("abcde")},
        "itemInputFeatureName": "items",
        "numRecommendationsInputFeatureName": "k",
        "itemRestrictionInputFeatureName": "only",
        "itemExclusionInputFeatureName": "not",
    }
    inputs = {"items": {str: float}, "k": int, "only": [str], "not": [str]}
    outputs = {"best": [str], "scores": {str: float}}
    model = load_model(
        spec(inputs, outputs, ["k", "only", "not"], itemSimilarityRecommender=recommender)
    )
    items = {"items": {"a": 4, "b": 2, "unknown": 9}}
    assert model.predict({**items, "k": 2}) == {"best": ["d", "c"], "scores": {"d": 2, "c": 1.5}}
    assert model.predict({**items, "only": ["e", "c", "a"]})["best"] == ["c", "e"]
    assert model.predict({**items, "not": ["d"], "k": 1})["best"] == ["c"]
