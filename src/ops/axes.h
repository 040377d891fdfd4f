#pragma once

#include <bitset>

#include "pippin/shape.h"

namespace pippin::ops {

/// A set of axes.
using Axes = std::bitset<kMaxRank>;

}  // namespace pippin::ops
