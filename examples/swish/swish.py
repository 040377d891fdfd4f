"""The custom layer Swish, x * sigmoid(beta * x), at each of the three levels.

Usage: python swish.py MODEL PICTURE
"""

import sys

import numpy as np
import pippin
from PIL import Image
from pippin.custom import Arrays, Parameters


def swish(inputs: Arrays, outputs: Arrays, parameters: Parameters) -> None:
    x = inputs[0]
    outputs[0][...] = x * (0.5 + 0.5 * np.tanh(0.5 * float(parameters["beta"]) * x))


GPU_BODY = """
const float x = input0[index];
output0[index] = x / (1.0f + exp(-beta * x));
"""

LEVELS = {
    "an expression": pippin.CustomLayer(expression="x * sigmoid(beta * x)"),
    "a CPU function": pippin.CustomLayer(swish, pointwise=True),
    "with a GPU body": pippin.CustomLayer(swish, pointwise=True, gpu_body=GPU_BODY),
}


def main(model_path: str, picture_path: str) -> None:
    for level, layer in LEVELS.items():
        model = pippin.load(model_path, custom_layers={"Swish": layer})
        feature = model.description.inputs[0]
        height, width = feature.shape or ()
        outputs = model.predict({feature.name: Image.open(picture_path).resize((width, height))})
        print(f"{level}: {outputs}")


if __name__ == "__main__":
    main(*sys.argv[1:])
