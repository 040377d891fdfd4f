#pragma once

#include "pippin/check.h"

namespace pippin::checking {

/// Compares an output with the caller's reference for it, and adds the result to `report`.
/// `tolerance` is a share of the reference's largest magnitude; a picture's default is two levels.
void compare_with_expected(const FeatureDescription& output, const Feature& actual,
                           const Feature& expected, std::optional<double> tolerance, bool float16,
                           Report& report);

}  // namespace pippin::checking
