#pragma once

#include "graph/constant.h"

namespace pippin::graph {

/// The same elements, with no copy, under a type that has as many and holds them alike.
Constant retyped(const Constant& constant, const Type& type);

}  // namespace pippin::graph
