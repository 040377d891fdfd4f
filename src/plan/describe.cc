#include "plan/describe.h"

#include <set>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "cpu/machine.h"
#include "cpu/simd/multiply.h"
#include "pippin/text.h"

namespace pippin::plan {
namespace {

std::string kernel_name(const Dataflow& flow, const Job& job) {
  const bool imports = job.inputs.size() == 1 && job.inputs[0].tensor() != kNone &&
                       flow.tensors[job.inputs[0].tensor()].home == Tensor::Home::input;
  const bool exports = flow.tensors[job.outputs.front()].home == Tensor::Home::output;
  if (imports || exports) return imports ? "input" : "output";
  return job.kernel->traits().name;
}

class Describer {
 public:
  explicit Describer(const Dataflow& flow) : flow_(flow) {}

  Step step(const Pass& pass) {
    const Chain& chain = pass.chain;
    Step step{.live_bytes = pass.live_bytes,
              .estimated_seconds = chain.cycles / cpu::kCyclesPerSecond};
    std::set<std::string_view> named;
    std::vector<std::string> kernels;
    int repeated = 0;
    for (const Link& link : chain.links) {
      const Job& job = *link.job;
      for (const std::string& layer : job.layers) {
        if (named.insert(layer).second) step.layers.push_back(layer);
      }
      kernels.push_back(kernel_name(flow_, job));
      if (!run_.insert(&job).second && job.packed != kNone) ++repeated;
      step.weight_bytes += first_use_bytes(job.packed);
      for (const Access& input : job.inputs) step.weight_bytes += first_use_bytes(input.tensor());
    }
    if (chain.moments != kNone) kernels.emplace_back("statistics");
    step.kernel = fmt::format("{}", fmt::join(kernels, " > "));
    step.reason = reason(pass, repeated);
    repeats += repeated;
    return step;
  }

  int repeats = 0;

 private:
  int64_t first_use_bytes(int id) {
    const bool is_new =
        id != kNone && flow_.tensors[id].home == Tensor::Home::weights && used_.insert(id).second;
    return is_new ? flow_.tensors[id].bytes() : 0;
  }

  static std::string reason(const Pass& pass, int repeated) {
    const Chain& chain = pass.chain;
    if (chain.links.size() == 1 && chain.last().job->usually_skipped) {
      return "no copy is made if the caller's array is row-major and of the type held";
    }
    std::string text =
        chain.tiles() == 1
            ? fmt::format("{} in one piece", chain.shape())
            : fmt::format("{} in {} tiles on {} thread{}", chain.shape(), chain.tiles(),
                          chain.tiling.threads, chain.tiling.threads > 1 ? "s" : "");
    if (chain.links.size() > 1) {
      text += fmt::format(", in bands of {} along axis {} through {} a thread", chain.tiling.band,
                          chain.tiling.axis, format_bytes(chain.workspace_bytes));
    }
    if (chain.last().windowed) text += "; only the statistics are kept";
    if (repeated > 0)
      text += fmt::format("; computes {} layer{} again rather than store", repeated,
                          repeated > 1 ? "s" : "");
    if (chain.last().output->dtype == DType::float16) text += "; stored in 16 bits";
    if (pass.waves != Pass::Waves::none) text += "; overwrites its input";
    return text;
  }

  const Dataflow& flow_;
  std::set<const Job*> run_;
  std::set<int> used_;
};

std::string trade(const Budgeted& budgeted, int repeats) {
  const Schedule& schedule = budgeted.schedule;
  std::vector<std::string> means{"smaller tiles"};
  if (repeats > 0) means.push_back(fmt::format("{} layers computed again", repeats));
  constexpr std::array kEconomies{
      "", "weights transformed before each use", "kernels with plain weights",
      "weights left compressed",
      "weights left in the model's file, which must not change while it is loaded"};
  if (schedule.thrift.economy != cpu::Economy::none)
    means.emplace_back(kEconomies[static_cast<int>(schedule.thrift.economy)]);
  if (schedule.thrift.narrow_storage) means.emplace_back("16-bit storage");
  if (schedule.max_threads < budgeted.threads) means.emplace_back("fewer threads");
  return fmt::format(
      "The fastest plan needs {}. To fit {}, this one takes about {:.1f} times as long: {}.",
      format_bytes(budgeted.fastest_bytes), format_bytes(budgeted.budget),
      schedule.cycles / budgeted.fastest_cycles, fmt::join(means, ", "));
}

}  // namespace

Plan describe(const Budgeted& budgeted) {
  const Schedule& schedule = budgeted.schedule;
  Plan plan;
  Describer describer(*schedule.flow);
  for (const Pass& pass : schedule.passes) plan.steps.push_back(describer.step(pass));
  plan.weight_bytes = schedule.flow->weight_bytes;
  plan.arena_bytes = schedule.arena_bytes;
  plan.peak_bytes = plan.weight_bytes + plan.arena_bytes;
  plan.threads = schedule.max_threads;
  plan.notes.push_back(fmt::format("CPU kernels use {}.", cpu::simd::unit().name));
  if (budgeted.fastest_bytes > budgeted.budget)
    plan.notes.push_back(trade(budgeted, describer.repeats));
  return plan;
}

}  // namespace pippin::plan
