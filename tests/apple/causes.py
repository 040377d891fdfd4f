"""Why some of coremltools' cases fail whatever runs them. They still count as failures."""

import re

FLOAT16_DATA = (
    "the case gives float16 data the float32 tolerance of 1e-4, and is off by float16's rounding"
)

BY_NAME = {
    "test_efficient_type_inference": "the case times the converter, on a busy machine",
}


def is_float16_rounding(cause):
    """The float32 mode tightens the tolerance, but leaves a case's own float16 tensors alone."""
    found = re.search(r"absolute difference[^:]*: (\S+) Max relative difference[^:]*: (\S+)", cause)
    parameters = cause.rpartition(" [test")[2]
    return bool(
        found
        and "precision='fp32'" in parameters
        and re.search("float16|fp16", parameters)
        and (float(found[1]) < 4e-3 or float(found[2]) < 4e-3)
    )


def known_cause(record):
    if is_float16_rounding(record["cause"]):
        return FLOAT16_DATA
    return next((why for name, why in BY_NAME.items() if name in record["case"]), None)
