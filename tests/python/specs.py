"""Writes classical models and pipelines field by field, for the tests."""

from coremltools.proto.Model_pb2 import Model


def declare(feature, kind):
    """`kind` is int, float, str, a shape, {key type: float} or [item type]."""
    names = {int: "int64", float: "double", str: "string"}
    if isinstance(kind, tuple):
        feature.type.multiArrayType.shape.extend(kind)
        feature.type.multiArrayType.dataType = feature.type.multiArrayType.DOUBLE
    elif isinstance(kind, dict):
        getattr(feature.type.dictionaryType, f"{names[next(iter(kind))]}KeyType").SetInParent()
    elif isinstance(kind, list):
        getattr(feature.type.sequenceType, f"{names[kind[0]]}Type").SetInParent()
    else:
        getattr(feature.type, f"{names[kind]}Type").SetInParent()


def spec(inputs, outputs, optional=(), **body):
    """`inputs` and `outputs` map names to kinds; `body` is the model's own message, as a dict."""
    model = Model(specificationVersion=4, **body)
    for features, declared in (
        (model.description.input, inputs),
        (model.description.output, outputs),
    ):
        for name, kind in declared.items():
            declare(features.add(name=name, type={"isOptional": name in optional}), kind)
    return model


def scaler(source, target, factor):
    return spec({source: float}, {target: float}, scaler={"scaleValue": [factor]})


def branch(tree, node, test, feature, value, children, *, missing=False):
    return {
        "treeId": tree,
        "nodeId": node,
        "nodeBehavior": f"BranchOnValue{test}",
        "branchFeatureIndex": feature,
        "branchFeatureValue": value,
        "trueChildNodeId": children[0],
        "falseChildNodeId": children[1],
        "missingValueTracksTrueChild": missing,
    }


def leaf(tree, node, values):
    """`values` maps scores to what the leaf adds."""
    info = [{"evaluationIndex": index, "evaluationValue": value} for index, value in values.items()]
    return {"treeId": tree, "nodeId": node, "nodeBehavior": "LeafNode", "evaluationInfo": info}


def ensemble(nodes, base, **fields):
    trees = {"nodes": nodes, "numPredictionDimensions": len(base), "basePredictionValue": base}
    return dict(treeEnsemble=trees, **fields)
