#pragma once

#include "graph/constant.h"
#include "graph/op.h"

namespace pippin::graph {

/// The same elements, with no copy, under a type that has as many and holds them alike.
Constant retyped(const Constant& constant, const Type& type);

/// Gives a constant another type that is held alike. The builder always folds it, and so counts it
/// among the steps of the constant's recipe.
struct Retype final : Op {
  static constexpr std::string_view kName = "retype";

  explicit Retype(DType dtype) : dtype(dtype) {}

  std::string_view name() const override { return kName; }
  std::string attributes() const override { return std::string(to_string(dtype)); }
  std::vector<Type> infer(std::span<const Type> inputs) const override {
    return {{dtype, inputs[0].shape}};
  }
  void reference(std::span<const Tensor> inputs, std::span<const Tensor> outputs) const override;

  DType dtype;
};

}  // namespace pippin::graph
