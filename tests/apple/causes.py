"""The understood causes of failures. They are reported as failures, but don't fail the run."""

import re

BEFORE_ROUNDING = "the expected values come from weights or inputs before their rounding to float16"
NOT_ROUNDED = "the expected values are float32, and no float16 result is that near"
ROUNDED_SUM = "the expected sum is rounded to float16, but the model adds in float32"
ROUNDED_STEPS = "the expected values are rounded to float16 at each step of NumPy's formula"

# By patterns for the test. Each failure is checked: see exact.py.
EXACT_RESULT_FAILS = {
    r"iOS1[78]/test_recurrent.py::Test(GRU|LSTM|RNN)::test_builder_to_backend_smoke": (
        BEFORE_ROUNDING
    ),
    r"TestConv(Transpose)?::test_builder_to_backend_stress": BEFORE_ROUNDING,
    r"TestConstexpr(LutToSparse|SparseToDense)::test_builder_to_backend_stress": ROUNDED_SUM,
    r"TestJointCompressionOps::test_sparse_lut#": ROUNDED_SUM,
    r"TestNormalizationL2Norm::test_builder_to_backend_stress": ROUNDED_STEPS,
    r"TestNormalizationInstanceNorm::test_builder_to_backend_smoke": NOT_ROUNDED,
    r"TestNormalizationLayerNorm::test_builder_to_backend_stress_keras": NOT_ROUNDED,
}

# By patterns for the test, and for its error and parameters.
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
        "TestNormalizationBatchNorm::test_builder_to_backend_smoke",
        r"violations: 0\.00307.*iOS15",
        "the case expects a float16 tensor inside the model to be rounded; pippin holds it wider",
    ),
    (
        "TestResample::test_builder_to_backend_smoke",
        r"36\.308594.*36\.3\].*float16",
        "the expected values come from coordinates before their rounding to float16",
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
]


def rounding_cause(case):
    """Why a case may fail if it gives float16 data the float32 tolerance of 1e-4."""
    return next((why for test, why in EXACT_RESULT_FAILS.items() if re.search(test, case)), None)


def known_cause(record):
    if record["exact_fails"]:
        return rounding_cause(record["case"])
    for case, error, why in KNOWN:
        if re.search(case, record["case"]) and re.search(error, record["cause"]):
            return why
    return None
