"""Models for the tests of the runtime, whose answers can be worked out by hand."""

import coremltools as ct
import numpy as np
from coremltools.converters.mil import Builder as mb
from coremltools.converters.mil.mil import types
from coremltools.models import datatypes
from coremltools.models.neural_network import NeuralNetworkBuilder

COLORS = ct.proto.FeatureTypes_pb2.ImageFeatureType


def network(shape, output_shape=None, **arguments):
    """A builder from float32 "x" to "y", without layers yet."""
    return NeuralNetworkBuilder(
        [("x", datatypes.Array(*shape))],
        [("y", datatypes.Array(*output_shape or shape))],
        use_float_arraytype=True,
        **{"disable_rank5_shape_mapping": True, **arguments},
    )


def scaling(shape, factor=2.0, **arguments):
    builder = network(shape, **arguments)
    builder.add_activation("scale", "LINEAR", "x", "y", [factor, 0.0])
    return builder


def relu(shape):
    builder = network(shape)
    builder.add_activation("relu", "RELU", "x", "y")
    return builder


def make_picture(feature, color, width, height):
    feature.type.imageType.colorSpace = getattr(COLORS, color)
    feature.type.imageType.width = width
    feature.type.imageType.height = height


def picture_scaling(color, width, height, factor=2.0):
    """From a picture to a picture."""
    channels = 1 if color.startswith("GRAY") else 3
    builder = scaling((channels, height, width), factor, disable_rank5_shape_mapping=False)
    for feature in (*builder.spec.description.input, *builder.spec.description.output):
        make_picture(feature, color, width, height)
    return builder


def classifier(size, labels):
    builder = scaling((size,), 1.0, mode="classifier", disable_rank5_shape_mapping=False)
    builder.set_class_labels(labels, predicted_feature_name="label")
    return builder


def running_sum():
    """Adds "x" to the state "total", and returns that as "y". Gives what `save_model` takes."""
    specs = [mb.TensorSpec((1, 4), types.fp16), mb.StateTensorSpec((1, 4), types.fp16)]

    @mb.program(input_specs=specs, opset_version=ct.target.iOS18)
    def program(x, total):
        y = mb.add(x=mb.read_state(input=total), y=x, name="y")
        mb.coreml_update_state(state=total, value=y)
        return y

    return ct.convert(program, minimum_deployment_target=ct.target.iOS18, skip_model_load=True)


def affine_program(weights):
    """y = x @ weights.T, as an ML Program with a weights file."""

    @mb.program(input_specs=[mb.TensorSpec((1, weights.shape[1]))])
    def program(x):
        return mb.linear(x=x, weight=weights.astype(np.float32), name="y")

    return program
