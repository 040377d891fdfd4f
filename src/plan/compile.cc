#include "passes/optimize.h"
#include "plan/cpu_program.h"

namespace pippin::plan {

std::unique_ptr<Program> compile(graph::Graph graph, const Options& options,
                                 graph::WeightStore& weights) {
  return compile_cpu(passes::optimize(std::move(graph)), options, weights);
}

}  // namespace pippin::plan
