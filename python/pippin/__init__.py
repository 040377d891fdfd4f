"""Run Core ML models on Linux CPUs and GPUs."""

from . import _native, coremltools
from .checking import Comparison, Finding, Report
from .custom import CustomLayer, GpuArray, load_plugin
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
from .loading import check, inspect, load
from .model import Model, Session, State
from .options import devices
from .picture import Picture
from .plan import Plan, Step

__version__ = _native.version

__all__ = [
    "Cancelled",
    "Comparison",
    "CustomLayer",
    "DeviceDescription",
    "DeviceError",
    "Error",
    "FeatureDescription",
    "FeatureNameError",
    "Finding",
    "GpuArray",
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
    "Report",
    "Session",
    "State",
    "Step",
    "UnsupportedError",
    "Value",
    "check",
    "coremltools",
    "devices",
    "inspect",
    "load",
    "load_plugin",
]
