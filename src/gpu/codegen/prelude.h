#pragma once

#include <string>

#include "gpu/target.h"
#include "ops/functions.h"

namespace pippin::gpu {

/// The definitions that hide the differences between CUDA and OpenCL from a kernel. They rely on
/// the types `idx` and `uidx`.
std::string prelude(const Target& target);

/// Defines `float_NAME` or `int_NAME` from the table of pointwise functions.
std::string definition_of(ops::Function function, bool integer);

}  // namespace pippin::gpu
