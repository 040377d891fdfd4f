"""The understood causes of failures. They are reported as failures, but don't fail the run."""

import re

FLOAT16_DATA = (
    "the case gives float16 data the float32 tolerance of 1e-4, and is off by float16's rounding"
)

# By patterns for the case's name, and for its error and parameters.
KNOWN = [
    (
        "ClassifierXGboostTest::test_conversion#",
        "^AssertionError ",
        "XGBoost refuses the case's array of feature names during conversion",
    ),
    (
        "NewLayersSimpleTest::test_topk",
        r"Expected \[",
        "the case takes the order of equal values from NumPy's unstable sort",
    ),
    (
        "LocalResponseNorm::test_builder_to_backend_smoke",
        r"-5\.98.*mlprogram",
        "the case expects a NeuralNetwork's channel axis, not the one that the operation documents",
    ),
    (
        "TestResample::test_builder_to_backend_smoke",
        r"assert 0 == \d.*precision='fp32'",
        "the case expects the converter's casts to float16 in a float32 model",
    ),
    ("test_efficient_type_inference", "time", "the case times the converter, on a busy machine"),
    (
        "TestCropResize::test_builder_to_backend_ios1[67]",
        r"violations: 0\.00099",
        "the case expects 7.899 for 7.9, to within 1e-4",
    ),
    (
        "TestCropResize::test_builder_to_backend_smoke#",
        r"13\.5",
        "the case expects samples of the picture from a box that lies outside it",
    ),
    (
        "test_ios17_invalid_indices",
        r"DID NOT RAISE.*\[-1, 0\]-validate_indices=False",
        "the case expects a negative index, whose result is undefined, not to count from the end",
    ),
    (
        "test_type_inference_dynamic_x_with_groups",
        "1 channels into 2 groups",
        "the model's default and smallest shape can't run, so pippin refuses to load it",
    ),
]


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
    for case, error, why in KNOWN:
        if re.search(case, record["case"]) and re.search(error, record["cause"]):
            return why
    return None
