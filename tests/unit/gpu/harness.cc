#include "gpu/harness.h"

#include "base/half.h"
#include "base/resources.h"
#include "gpu/driver/open.h"
#include "gpu/program.h"
#include "graph/evaluate.h"
#include "passes/optimize.h"
#include "support/tensors.h"

namespace pippin::test {
namespace {

graph::Tensor exact_tensor(const graph::Type& type, std::mt19937& random, float scale) {
  graph::Tensor tensor = random_tensor(type, random, scale);
  if (type.dtype != DType::float16) return tensor;
  for (float& value : tensor.floats()) value = half_to_float(float_to_half(value));
  return tensor;
}

}  // namespace

const std::string& gpu_id() {
  static const char* const named = std::getenv("PIPPIN_GPU");
  static const std::string id = named != nullptr ? named : "opencl:0";
  return id;
}

gpu::Context& gpu_context() { return gpu::open_device(gpu_id()); }
bool on_cuda() { return gpu_context().target().api == gpu::Api::cuda; }

Options on_gpu() { return {.compute_units = ComputeUnits::gpu, .gpu = gpu_id()}; }

graph::ValueId seeded(graph::Builder& b, DType dtype, const Shape& shape, float scale) {
  std::mt19937 random(b.graph().values.size());
  return b.constant(graph::Constant(exact_tensor({dtype, shape}, random, scale)));
}

testing::AssertionResult agrees(const graph::Graph& graph, const Variant& variant) {
  gpu::Target target = gpu_context().target();
  if (variant.architecture != 0) target.architecture = variant.architecture;
  graph::WeightStore store;
  const auto program =
      gpu::make_program(gpu::make_schedule(variant.optimize ? passes::optimize(graph) : graph,
                                           target, variant.precision, variant.tiling_rank),
                        gpu_context(), usable_cores(), store);
  const auto executor = program->make_executor();
  const bool has_halves = variant.precision == Precision::fast ||
                          std::ranges::any_of(graph.values, [](const graph::Value& value) {
                            return value.type.dtype == DType::float16;
                          });
  std::mt19937 random(7);
  for (int run = 0; run < 2; ++run) {
    std::vector<graph::Tensor> inputs;
    for (const graph::Port& port : graph.inputs)
      inputs.push_back(exact_tensor(graph.type(port.value), random, 1));
    const std::vector<graph::Tensor> expected = graph::evaluate(graph, inputs);
    const std::vector<graph::Tensor> outputs = test::run(*executor, graph, inputs);
    for (size_t i = 0; i < expected.size(); ++i) {
      auto result = is_close(outputs[i], expected[i], has_halves ? 4e-3 : 2e-5);
      if (result) continue;
      for (const Step& step : program->plan().steps) result << "\n  " << step.kernel;
      return result << "\nin output " << i << " of run " << run;
    }
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult agrees(const graph::Builder& given, graph::ValueId result,
                                const Variant& variant) {
  graph::Builder b = given;
  b.output("y", result);
  return agrees(b.graph(), variant);
}

}  // namespace pippin::test
