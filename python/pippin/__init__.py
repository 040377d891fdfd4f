"""Run Core ML models on Linux CPUs and GPUs."""

from . import _native, coremltools
from .description import (
    DeviceDescription,
    FeatureDescription,
    Inspection,
    LayerDescription,
    ModelDescription,
)
from .errors import (
    Cancelled,
    DeviceError,
    Error,
    FeatureNameError,
    InputError,
    MemoryError,
    ModelError,
    UnsupportedError,
)
from .graph_builder import GraphBuilder, Value
from .loading import inspect, load
from .model import Model, Session, State
from .options import devices
from .picture import Picture
from .plan import Plan, Step

__version__ = _native.version

__all__ = [
    "Cancelled",
    "DeviceDescription",
    "DeviceError",
    "Error",
    "FeatureDescription",
    "FeatureNameError",
    "GraphBuilder",
    "InputError",
    "Inspection",
    "LayerDescription",
    "MemoryError",
    "Model",
    "ModelDescription",
    "ModelError",
    "Picture",
    "Plan",
    "Session",
    "State",
    "Step",
    "UnsupportedError",
    "Value",
    "coremltools",
    "devices",
    "inspect",
    "load",
]
