"""The exceptions that pippin raises."""

import builtins


class Error(RuntimeError):
    """The base of them all."""


class ModelError(Error):
    """The model is missing, damaged or contradicts itself."""


class UnsupportedError(ModelError):
    """The model is sound, but holds something that pippin can't run."""


class InputError(Error, ValueError):
    """An input, an output buffer or an option doesn't suit the model."""


class FeatureNameError(InputError, KeyError):
    """An input is missing, or the model has no feature of a given name."""

    # KeyError would put the message in quotes.
    __str__ = Exception.__str__


class MemoryError(Error, builtins.MemoryError):
    """The memory budget can't be met, or the system refused an allocation."""


class DeviceError(Error):
    """A GPU or its driver failed or is missing."""


class Cancelled(Error):
    """The progress callback stopped the prediction."""
