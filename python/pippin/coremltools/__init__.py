"""Makes coremltools' own `MLModel.predict` work on Linux."""

import functools
import importlib
import sys
from collections.abc import Callable
from typing import Any

from . import platform_checks, proxies
from .proxies import prediction_count

__all__ = ["enable", "prediction_count"]

# coremltools talks to Core ML through this module, which only its macOS wheels have.
_SEAM = "coremltools.libcoremlpython"


def enable(**options: Any) -> None:
    """Lets coremltools predict with pippin from now on. It imports coremltools if need be.

    `options` go to `pippin.load` for each model. `compute_units` among them overrides what the
    caller of coremltools asks for.
    """
    proxies.set_load_options(options)
    if sys.modules.get(_SEAM) is proxies:
        return
    sys.modules[_SEAM] = proxies
    try:
        coremltools: Any = importlib.import_module("coremltools")
    except ImportError:
        del sys.modules[_SEAM]
        raise
    coremltools.libcoremlpython = proxies
    # Modules that were imported before now have None for each class.
    for module in platform_checks.coremltools_modules():
        for name in vars(module).keys() & proxies.APPLE_NAMES:
            setattr(module, name, getattr(proxies, name))
    platform_checks.answer_for_coremltools()
    _adopt_models(coremltools.models.MLModel)


def _adopt_models(model_class: Any) -> None:
    """Loads a model that was made before `enable` when it is first used."""
    get_proxy_and_spec = model_class._get_proxy_and_spec

    @functools.wraps(get_proxy_and_spec)
    def noting_spec(model: Any, *args: Any, **kwargs: Any) -> Any:
        model._seen_by_pippin = True
        proxy, spec, error = get_proxy_and_spec(model, *args, **kwargs)
        if proxy is not None:
            proxy.spec = spec
        return proxy, spec, error

    def loading_first(method: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(method)
        def call(model: Any, *args: Any, **kwargs: Any) -> Any:
            if not hasattr(model, "_seen_by_pippin"):
                twin = model_class(
                    model._spec,
                    weights_dir=model.weights_dir,
                    compute_units=model.compute_unit,
                    function_name=model.function_name,
                )
                model.__proxy__, model._framework_error = twin.__proxy__, twin._framework_error
                model._seen_by_pippin = True
            return method(model, *args, **kwargs)

        return call

    model_class._get_proxy_and_spec = noting_spec
    for name in ("predict", "make_state", "get_compiled_model_path"):
        setattr(model_class, name, loading_first(getattr(model_class, name)))
