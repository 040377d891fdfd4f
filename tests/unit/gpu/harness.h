#pragma once

#include <gtest/gtest.h>

#include "gpu/driver/context.h"
#include "ops/build.h"
#include "support/programs.h"

namespace pippin::test {

/// The device that PIPPIN_GPU names, else the first OpenCL one.
const std::string& gpu_id();
gpu::Context& gpu_context();
bool on_cuda();
Options on_gpu();

/// Seeded weights, which float16 holds exactly.
graph::ValueId seeded(graph::Builder& b, DType dtype, const Shape& shape, float scale = 1);

struct Variant {
  bool optimize = true;
  Precision precision = Precision::full;
  size_t tiling_rank = 0;
  int architecture = 0;  ///< If not zero, the code is that for this CUDA architecture.
};

/// Whether the GPU gives what the reference loops give, twice over, on seeded inputs.
testing::AssertionResult agrees(const graph::Graph& graph, const Variant& variant = {});
/// Of the graph that ends in `result`.
testing::AssertionResult agrees(const graph::Builder& given, graph::ValueId result,
                                const Variant& variant = {});

}  // namespace pippin::test
