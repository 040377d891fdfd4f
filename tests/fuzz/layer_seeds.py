"""A network for every kind of layer, with each field of the layer written so that it can mutate."""

import itertools

from coremltools.proto.Model_pb2 import Model
from coremltools.proto.NeuralNetwork_pb2 import NeuralNetworkLayer, WeightParams

SHAPES = [(2, 2), (1, 2, 4, 4), (1, 2, 2, 2, 2)]


def fill(message):
    for field in message.DESCRIPTOR.fields:
        if field.containing_oneof and message.WhichOneof(field.containing_oneof.name):
            continue
        value = getattr(message, field.name)
        if isinstance(value, WeightParams):
            value.floatValue.extend([0.5] * (2 if "bias" in field.name.lower() else 4))
        elif hasattr(value, "SetInParent"):
            value.SetInParent()
            fill(value)
        elif field.message_type or field.enum_type or field.cpp_type == field.CPPTYPE_STRING:
            continue
        elif hasattr(value, "extend"):
            value.extend([type_of(field)(1)] * 2)
        else:
            setattr(message, field.name, type_of(field)(2 if "Channels" in field.name else 1))


def type_of(field):
    return bool if field.cpp_type == field.CPPTYPE_BOOL else int


def layer_models():
    for kind in NeuralNetworkLayer.DESCRIPTOR.oneofs_by_name["layer"].fields:
        for inputs, shape in itertools.product((1, 2, 3), SHAPES):
            model = Model(specificationVersion=4, neuralNetwork={"arrayInputShapeMapping": 1})
            model.description.input.add(name="x", type={"multiArrayType": {"shape": shape}})
            model.description.output.add(name="y")
            layer = model.neuralNetwork.layers.add(input=["x"] * inputs, output=["y"])
            getattr(layer, kind.name).SetInParent()
            fill(getattr(layer, kind.name))
            yield model
