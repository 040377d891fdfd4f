#pragma once

#include <map>
#include <string>

#include "ops/build.h"

namespace pippin::custom {

using Variables = std::map<std::string, ops::Operand, std::less<>>;

/// Adds the pointwise operations of a formula such as "x * sigmoid(beta * x)". Throws `ModelError`
/// with the column of a mistake.
graph::ValueId build_expression(graph::Builder& b, std::string_view text,
                                const Variables& variables);

}  // namespace pippin::custom
