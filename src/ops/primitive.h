#pragma once

#include "graph/op.h"

namespace pippin::ops {

using graph::Box;
using graph::Tensor;
using graph::Type;

}  // namespace pippin::ops

/// Declares the name and the rules of a `graph::Op`, inside its class.
#define PIPPIN_PRIMITIVE(op_name)                                                        \
  std::string_view name() const override { return op_name; }                             \
  std::string attributes() const override;                                               \
  std::vector<Type> infer(std::span<const Type> inputs) const override;                  \
  Box region(int index, const Box& output, std::span<const Type> inputs) const override; \
  void reference(std::span<const Tensor> inputs, std::span<const Tensor> outputs) const override
