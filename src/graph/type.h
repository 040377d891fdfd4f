#pragma once

#include "pippin/dtype.h"
#include "pippin/shape.h"

namespace pippin::graph {

/// No tensor may have more elements; products of sizes and strides then stay far from overflow.
inline constexpr int64_t kMaxElements = int64_t{1} << 36;

/// Shapes in a graph are always known: a flexible model is lowered once per set of input shapes.
struct Type {
  DType dtype = DType::float32;  ///< As the model declares it.
  Shape shape;

  bool operator==(const Type&) const = default;
};

/// How the host holds an element: every integer type as int32; floats and booleans (0 or 1) as
/// float.
constexpr DType held_as(DType dtype) { return is_integer(dtype) ? DType::int32 : DType::float32; }
inline constexpr int64_t kHeldBytes = 4;

}  // namespace pippin::graph
