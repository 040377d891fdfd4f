"""A model's layers as coremltools' `MLModelStructure`.

Each layer's `__proxy__` is the set of names that pippin's plan may know it by.
"""

import importlib
from collections.abc import Iterable
from typing import Any

from ..description import LayerDescription


def _types() -> Any:
    return importlib.import_module("coremltools.models.compute_plan")


def from_spec(spec: Any) -> Any:
    types = _types()
    kind = spec.WhichOneof("Type")
    body = getattr(spec, kind)
    network = program = pipeline = None
    if kind.startswith("neuralNetwork"):
        network = types.MLModelStructureNeuralNetwork([_layer(layer) for layer in body.layers])
    elif kind == "mlProgram":
        functions = {name: _function(function) for name, function in body.functions.items()}
        program = types.MLModelStructureProgram(functions)
    elif kind.startswith("pipeline"):
        body = getattr(body, "pipeline", body)
        names = body.names or [f"model{index}" for index in range(len(body.models))]
        stages = zip(names, map(from_spec, body.models), strict=True)
        pipeline = types.MLModelStructurePipeline(list(stages))
    return types.MLModelStructure(neuralnetwork=network, program=program, pipeline=pipeline)


def from_layers(layers: Iterable[LayerDescription]) -> Any:
    """For a program that Apple's compiler wrote: its operations, without their arguments."""
    types = _types()
    operations = [
        types.MLModelStructureProgramOperation(
            {}, layer.kind, _values(layer.outputs), [], {layer.name}
        )
        for layer in layers
    ]
    block = types.MLModelStructureProgramBlock([], operations, [])
    functions = {"main": types.MLModelStructureProgramFunction([], block)}
    return types.MLModelStructure(None, types.MLModelStructureProgram(functions), None)


def _layer(layer: Any) -> Any:
    return _types().MLModelStructureNeuralNetworkLayer(
        layer.name, layer.WhichOneof("layer"), list(layer.input), list(layer.output), {layer.name}
    )


def _values(names: Iterable[str]) -> list[Any]:
    types = _types()
    value_type = types.MLModelStructureProgramValueType()
    return [types.MLModelStructureProgramNamedValueType(name, value_type) for name in names]


def _function(function: Any) -> Any:
    block = _block(function.block_specializations[function.opset])
    return _types().MLModelStructureProgramFunction(
        _values(value.name for value in function.inputs), block
    )


def _block(block: Any) -> Any:
    return _types().MLModelStructureProgramBlock(
        _values(value.name for value in block.inputs),
        [_operation(operation) for operation in block.operations],
        list(block.outputs),
    )


def _operation(operation: Any) -> Any:
    types = _types()

    def binding(given: Any) -> Any:
        if given.WhichOneof("binding") == "name":
            return types.MLModelStructureProgramBinding(given.name, None)
        return types.MLModelStructureProgramBinding(None, types.MLModelStructureProgramValue())

    inputs = {
        name: types.MLModelStructureProgramArgument([binding(item) for item in argument.arguments])
        for name, argument in operation.inputs.items()
    }
    outputs = [output.name for output in operation.outputs]
    names = set(outputs)
    if "name" in operation.attributes:
        names.update(operation.attributes["name"].immediateValue.tensor.strings.values)
    blocks = [_block(block) for block in operation.blocks]
    return types.MLModelStructureProgramOperation(
        inputs, operation.type, _values(outputs), blocks, names
    )
