"""Small NeuralNetwork models for the tests of the command, of custom layers and of `check`."""

from coremltools.models import datatypes
from coremltools.models.neural_network import NeuralNetworkBuilder
from coremltools.proto import FeatureTypes_pb2, NeuralNetwork_pb2

COLORS = {
    "RGB": FeatureTypes_pb2.ImageFeatureType.RGB,
    "BGR": FeatureTypes_pb2.ImageFeatureType.BGR,
    "L": FeatureTypes_pb2.ImageFeatureType.GRAYSCALE,
}


def network(inputs, outputs=("y",), **options):
    """A builder with float32 arrays of exactly the shapes that `inputs` gives by name."""
    return NeuralNetworkBuilder(
        [(name, datatypes.Array(*shape)) for name, shape in inputs.items()],
        [(name, None) for name in outputs],
        disable_rank5_shape_mapping=True,
        use_float_arraytype=True,
        **options,
    )


def scaling(shape, factor=2.0, output="y"):
    builder = network({"x": shape}, [output])
    builder.add_activation("scale", "LINEAR", "x", output, [factor, 0])
    return builder


def picture_identity(width, height, color="RGB"):
    builder = scaling((1, len(color), height, width), 1.0)
    for feature in (builder.spec.description.input[0], builder.spec.description.output[0]):
        image = feature.type.imageType
        image.width, image.height, image.colorSpace = width, height, COLORS[color]
    builder.nn_spec.imageInputShapeMapping = NeuralNetwork_pb2.RANK4_IMAGE_MAPPING
    return builder


def add_custom(builder, name, class_name, inputs, outputs, weights=(), **parameters):
    custom = NeuralNetwork_pb2.CustomLayerParams(className=class_name)
    fields = {float: "doubleValue", int: "longValue", bool: "boolValue", str: "stringValue"}
    for key, value in parameters.items():
        setattr(custom.parameters[key], fields[type(value)], value)
    for weight in weights:
        custom.weights.add().floatValue.extend(weight)
    builder.add_custom(name, inputs, outputs, custom)
    return builder


def around_custom(shape, **details):
    """y = 2 * Mine(x - 0.5), in the layers before, mine and after."""
    builder = network({"x": shape})
    builder.add_activation("before", "LINEAR", "x", "shifted", [1, -0.5])
    add_custom(builder, "mine", "Mine", ["shifted"], ["made"], **details)
    builder.add_activation("after", "LINEAR", "made", "y", [2, 0])
    return builder
