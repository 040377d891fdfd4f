"""Runs a picture network's layers with PyTorch, as an oracle for real models that have no twin."""

import coremltools as ct
import torch
import torch.nn.functional as F


def values(weights):
    if not weights.rawValue:
        return torch.tensor(list(weights.floatValue))
    linear = weights.quantization.linearQuantization
    scale, bias = (torch.tensor(list(each))[:, None] for each in (linear.scale, linear.bias))
    return (torch.tensor(list(weights.rawValue)).view(len(scale), -1) * scale + bias).ravel()


def borders(amounts):
    """In the order of `F.pad`."""
    edges = reversed(amounts.borderAmounts)
    return [size for edge in edges for size in (edge.startEdgeSize, edge.endEdgeSize)] or [0] * 4


def convolution(p, x):
    stride, kernel = list(p.stride), list(p.kernelSize)
    bias = values(p.bias) if p.hasBias else None
    padding = borders(p.valid.paddingAmounts)
    if p.isDeconvolution:
        weights = values(p.weights).view(p.kernelChannels, -1, *kernel)
        return F.pad(F.conv_transpose2d(x, weights, bias, stride), [-size for size in padding])
    if p.HasField("same"):
        totals = [max(kernel[i] - 1 - (x.shape[2 + i] - 1) % stride[i], 0) for i in (1, 0)]
        padding = [size for total in totals for size in (total // 2, total - total // 2)]
    weights = values(p.weights).view(p.outputChannels, -1, *kernel)
    return F.conv2d(F.pad(x, padding), weights, bias, stride, groups=p.nGroups or 1)


def batchnorm(p, x):
    affine = {"weight": values(p.gamma), "bias": values(p.beta), "eps": p.epsilon}
    if p.instanceNormalization:
        return F.instance_norm(x, **affine)
    return F.batch_norm(x, values(p.mean), values(p.variance), **affine)


def activation(p, x):
    return {
        "ReLU": x.relu,
        "leakyReLU": lambda: F.leaky_relu(x, p.leakyReLU.alpha),
        "tanh": x.tanh,
        "linear": lambda: p.linear.alpha * x + p.linear.beta,
    }[p.WhichOneof("NonlinearityType")]()


LAYERS = {
    "convolution": convolution,
    "batchnorm": batchnorm,
    "activation": activation,
    "add": lambda p, x, y=None: x + (p.alpha if y is None else y),
    "multiply": lambda p, x: x * p.alpha,
    "scale": lambda p, x: x * values(p.scale).view(-1, 1, 1) + values(p.bias).view(-1, 1, 1),
    "pooling": lambda p, x: F.max_pool2d(x, list(p.kernelSize), list(p.stride)),
    "upsample": lambda p, x: F.interpolate(x, scale_factor=list(p.scalingFactor)),
    "reshapeStatic": lambda p, x: x.reshape(list(p.targetShape)),
    "innerProduct": lambda p, x: F.linear(
        x, values(p.weights).view(-1, x.shape[1]), values(p.bias)
    ),
}


def run_in_pytorch(path, planes):
    """Gives the last layer's output for the picture or array `planes`, which is (C, H, W)."""
    spec = ct.utils.load_spec(str(path))
    x = torch.from_numpy(planes)[None]
    for step in spec.neuralNetwork.preprocessing:
        biases = [step.scaler.redBias, step.scaler.greenBias, step.scaler.blueBias]
        x = x * step.scaler.channelScale + torch.tensor(biases).view(3, 1, 1)
    tensors = {spec.description.input[0].name: x}
    for layer in spec.neuralNetwork.layers:
        kind = layer.WhichOneof("layer")
        x = LAYERS[kind](getattr(layer, kind), *(tensors[name] for name in layer.input))
        tensors[layer.output[0]] = x
    return x[0].numpy()
