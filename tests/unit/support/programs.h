#pragma once

#include "graph/builder.h"
#include "plan/program.h"
#include "support/tensors.h"

namespace pippin::test {

/// A builder that also makes up weights.
class RandomBuilder : public graph::Builder {
 public:
  explicit RandomBuilder(unsigned seed = 1) : random(seed) {}

  graph::ValueId floats(const Shape& shape) { return fresh_input({DType::float32, shape}); }
  graph::ValueId integers(const Shape& shape) { return fresh_input({DType::int32, shape}); }
  graph::ValueId weights(const Shape& shape, float scale = 1);

  /// A number in [low, high].
  int64_t between(int64_t low, int64_t high);
  bool chance(double probability);

  graph::Graph with_outputs(const std::vector<graph::ValueId>& values) &&;

  std::mt19937 random;

 private:
  graph::ValueId fresh_input(const graph::Type& type);
};

Options on_cpu(int threads = 2, std::optional<int64_t> budget = {});

/// While it lives, `fast` multiplies in bfloat16, or never does, whatever the processor.
class Bfloat16Choice {
 public:
  explicit Bfloat16Choice(bool used) { setenv("PIPPIN_BFLOAT16", used ? "1" : "0", 1); }
  Bfloat16Choice(const Bfloat16Choice&) = delete;
  Bfloat16Choice& operator=(const Bfloat16Choice&) = delete;
  ~Bfloat16Choice() { unsetenv("PIPPIN_BFLOAT16"); }
};

/// Calls `test` with the name of each instruction set that this processor has, while it is in use.
void for_each_instruction_set(const std::function<void(const std::string&)>& test);

std::vector<graph::Tensor> random_inputs(const graph::Graph& graph, unsigned seed = 7);

/// The outputs of one run. They begin as NaN, so that an element left unwritten shows.
std::vector<graph::Tensor> run(plan::Executor& executor, const graph::Graph& graph,
                               std::span<const graph::Tensor> inputs);

/// Compiles a graph, runs it on two sets of inputs, and compares the second run, for which the
/// arena held stale values, with the reference loops.
testing::AssertionResult matches_reference(const graph::Graph& graph, const Options& options,
                                           double tolerance = 1e-4);

}  // namespace pippin::test
