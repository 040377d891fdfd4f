#pragma once

#include "ops/activation.h"
#include "ops/primitive.h"

namespace pippin::ops {

/// activation(a @ b + bias + addend) on floats.
///
/// Inputs: a (..., M, K); b (..., K, N), or (..., N, K) with `transpose_b`; optionally a bias (N),
/// and after it an addend of the output's shape. Leading axes broadcast as in NumPy.
struct MatMul final : graph::Op {
  PIPPIN_PRIMITIVE("matmul");

  bool transpose_b = false;
  Activation activation;
};

}  // namespace pippin::ops
