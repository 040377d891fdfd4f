#include "support/programs.h"

#include <hwy/targets.h>

#include <cmath>
#include <set>

#include "cpu/simd/multiply.h"
#include "graph/evaluate.h"

namespace pippin::test {

using graph::Tensor;
using graph::ValueId;

ValueId RandomBuilder::weights(const Shape& shape, float scale) {
  return constant(graph::Constant(random_tensor({DType::float32, shape}, random, scale)));
}

int64_t RandomBuilder::between(int64_t low, int64_t high) {
  return low + static_cast<int64_t>(random() % (high - low + 1));
}

bool RandomBuilder::chance(double probability) {
  return static_cast<double>(between(0, 999)) < 1000 * probability;
}

graph::Graph RandomBuilder::with_outputs(const std::vector<ValueId>& values) && {
  for (const ValueId value : values) output("y" + std::to_string(graph().outputs.size()), value);
  return std::move(*this).finish();
}

ValueId RandomBuilder::fresh_input(const graph::Type& type) {
  return input("x" + std::to_string(graph().inputs.size()), type);
}

Options on_cpu(int threads, std::optional<int64_t> budget) {
  return {.compute_units = ComputeUnits::cpu, .memory_budget = budget, .threads = threads};
}

void for_each_instruction_set(const std::function<void(const std::string&)>& test) {
  std::set<std::string> tried;
  for (int64_t targets = hwy::SupportedTargets() & (HWY_EMU128 - 1); targets != 0;
       targets &= targets - 1) {
    hwy::SetSupportedTargetsForTest(targets);
    if (const auto [name, is_new] = tried.insert(cpu::simd::unit().name); is_new) test(*name);
  }
  hwy::SetSupportedTargetsForTest(0);
  EXPECT_FALSE(tried.empty());
}

std::vector<Tensor> random_inputs(const graph::Graph& graph, unsigned seed) {
  std::mt19937 random(seed);
  std::vector<Tensor> inputs;
  inputs.reserve(graph.inputs.size());
  for (const graph::Port& port : graph.inputs) {
    inputs.push_back(random_tensor(graph.type(port.value), random));
  }
  return inputs;
}

std::vector<Tensor> run(plan::Executor& executor, const graph::Graph& graph,
                        std::span<const Tensor> inputs) {
  std::vector<ArrayView> input_views;
  for (const Tensor& input : inputs) input_views.push_back(input.view());
  std::vector<Tensor> outputs;
  std::vector<ArrayView> output_views;
  for (const graph::Port& port : graph.outputs) {
    const Tensor& output = outputs.emplace_back(graph.type(port.value));
    std::ranges::fill(output.floats(), NAN);
    output_views.push_back(output.view());
  }
  executor.run(input_views, output_views, {});
  return outputs;
}

testing::AssertionResult matches_reference(const graph::Graph& graph, const Options& options,
                                           double tolerance) {
  graph::WeightStore weights;
  const std::unique_ptr<plan::Program> program = plan::compile(graph, options, weights);
  const std::unique_ptr<plan::Executor> executor = program->make_executor();
  run(*executor, graph, random_inputs(graph, 1));
  const std::vector<Tensor> inputs = random_inputs(graph);
  const std::vector<Tensor> actual = run(*executor, graph, inputs);
  const std::vector<Tensor> expected = graph::evaluate(graph, inputs);
  for (size_t i = 0; i < actual.size(); ++i) {
    testing::AssertionResult result = is_close(actual[i], expected[i], tolerance);
    if (result) continue;
    for (const graph::Node& node : graph.nodes) {
      result << "\n"
             << node.outputs[0] << " = " << node.op->name() << " "
             << testing::PrintToString(node.inputs) << " "
             << graph.shape(node.outputs[0]).to_string() << ": " << node.op->attributes();
    }
    return result << "\nin output " << i << " of\n" << program->plan().to_string();
  }
  return testing::AssertionSuccess();
}

}  // namespace pippin::test
