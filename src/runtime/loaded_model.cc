#include "runtime/loaded_model.h"

#include <malloc.h>

#include <numeric>
#include <utility>

#include "base/fail.h"
#include "base/resources.h"
#include "pippin/text.h"
#include "plan/budget_error.h"
#include "runtime/checks.h"
#include "runtime/runner.h"
#include "runtime/views.h"

namespace pippin::runtime {
namespace {

constexpr int kMaxThreads = 1024;
constexpr int64_t kLargestTriedSize = 1024;

int checked_threads(const Options& options) {
  const int threads = thread_count(options.threads);
  require<InputError>(!options.threads || (threads >= 1 && threads <= kMaxThreads),
                      "threads must be from 1 to {}, not {}", kMaxThreads, threads);
  return threads;
}

// The planner knows layers by name only. A pin by name wins over one by kind.
auto pins_by_name(const Options& options, const ModelDescription& model) {
  decltype(Options::pins) pins;
  for (const auto& [key, units] : options.pins) {
    bool matched = false;
    for (const LayerDescription& layer : model.layers) {
      if (layer.name == key) pins[layer.name] = units;
      if (layer.kind == key) pins.emplace(layer.name, units);
      matched = matched || layer.name == key || layer.kind == key;
    }
    require<InputError>(matched, "can't pin '{}': no layer has that name or kind", key);
  }
  return pins;
}

bool takes_other_shapes(const graph::Stage& stage, const graph::Network& network) {
  return std::ranges::any_of(stage.inputs, [&](const FeatureDescription& input) {
    if (input.kind == FeatureKind::array) return is_flexible(input) || network.takes_leading_axes;
    return input.kind == FeatureKind::image && is_flexible(input);
  });
}

int64_t state_bytes(const ModelDescription& model) {
  int64_t bytes = 0;
  for (const FeatureDescription& state : model.states)
    bytes += dense_bytes(graph::held_as(state.dtype), state.shape.value_or(Shape{}));
  return bytes;
}

void append(Plan& plan, const Plan& stage) {
  plan.steps.insert(plan.steps.end(), stage.steps.begin(), stage.steps.end());
  plan.notes.insert(plan.notes.end(), stage.notes.begin(), stage.notes.end());
  plan.peak_bytes += stage.peak_bytes;
  plan.weight_bytes += stage.weight_bytes;
  plan.arena_bytes += stage.arena_bytes;
  plan.gpu_bytes += stage.gpu_bytes;
  if (!stage.gpu.empty()) plan.gpu = stage.gpu;
  plan.threads = std::max(plan.threads, stage.threads);
}

Plan plan_of(const WiredStage& wired) {
  const int64_t bytes = wired.procedure().bytes();
  const Step step{.layers = {wired.stage->name},
                  .kernel = wired.procedure().kernel(),
                  .reason = "not a neural network: runs on the CPU, in double precision",
                  .weight_bytes = bytes};
  return {.steps = {step}, .peak_bytes = bytes, .weight_bytes = bytes};
}

// The smallest shape, with each ranged axis as near to `size` as it may be.
std::optional<Shape> raised_shape(const FeatureDescription& input, int64_t size) {
  std::optional<Shape> shape = smallest_shape(input);
  if (!shape || !input.shapes.empty()) return shape;
  for (int axis = 0; axis < std::ssize(input.ranges); ++axis)
    (*shape)[axis] =
        std::max((*shape)[axis], std::min(size, input.ranges[axis].max.value_or(size)));
  return shape;
}

// Without a `size`, the default shapes.
std::optional<graph::Specialization> declared_shapes(const graph::Stage& stage,
                                                     std::optional<int64_t> size = {}) {
  graph::Specialization result;
  for (const FeatureDescription& input : stage.inputs) {
    std::optional<Shape> shape =
        size || !input.shape ? raised_shape(input, size.value_or(1)) : input.shape;
    if (input.kind == FeatureKind::int64 || input.kind == FeatureKind::real) shape = Shape{1};
    if (!shape) return std::nullopt;
    result.shapes.push_back(*shape);
  }
  const auto& network = std::get<graph::Network>(stage.body);
  if (network.round_to_bucket) network.round_to_bucket(result);
  return result;
}

PlanCache::Compiled plan_at_load(const WiredStage& wired, PlanCache& plans) {
  PlanCache::Compiled network;
  at_declared_shapes(*wired.stage, [&](const graph::Specialization& shapes) {
    network = plans.compiled({*wired.stage, shapes, wired.options});
  });
  return network;
}

// Asks for the impossible, which is answered without packing any weights.
plan::BudgetError least_need(WiredStage wired) {
  wired.options.memory_budget = 1;
  PlanCache trial;
  trial.set_budget(1, 0);
  try {
    plan_at_load(wired, trial);
  } catch (const plan::BudgetError& error) {
    return error;
  }
  return {1, 1, "it needs no memory"};
}

}  // namespace

void at_declared_shapes(const graph::Stage& stage,
                        FunctionRef<void(const graph::Specialization&)> use) {
  const std::string& refusal = std::get<graph::Network>(stage.body).refusal;
  require<UnsupportedError>(refusal.empty(), "{}", refusal);
  std::optional<graph::Specialization> tried = declared_shapes(stage);
  if (!tried) return;
  try {
    use(*tried);
  } catch (const Error& error) {
    const std::exception_ptr at_default = std::current_exception();
    const int64_t largest = dynamic_cast<const ModelError*>(&error) ? kLargestTriedSize : 1;
    for (int64_t size = 1; size <= largest; size *= 2) {
      const auto previous = std::exchange(tried, declared_shapes(stage, size));
      if (tried.value().shapes == previous.value().shapes) continue;
      try {
        return use(*tried);
      } catch (const UnsupportedError&) {
        break;
      } catch (const ModelError&) {
        continue;
      }
    }
    std::rethrow_exception(at_default);
  }
}

LoadedModel::LoadedModel(graph::Definition definition, const Options& options)
    : definition_(std::move(definition)),
      threads_(checked_threads(options)),
      output_pool_(2 * definition_.description.outputs.size()) {
  Options resolved = options;
  resolved.threads = threads_;
  resolved.pins = pins_by_name(options, description());
  wire_stages(resolved);
  const auto keep_source = [this] {
    if (definition_.detach) definition_.held_bytes = std::exchange(definition_.detach, nullptr)();
  };
  for (const WiredStage& wired : stages_) {
    if (wired.network() && takes_other_shapes(*wired.stage, *wired.network())) keep_source();
  }
  share_budget(options.memory_budget);
  for (const WiredStage& wired : stages_) {
    graph::Network* network = wired.network();
    if (network == nullptr) continue;
    const PlanCache::Compiled compiled = plan_at_load(wired, plans_);
    if (!compiled || compiled->has_decisions) {
      keep_source();
    } else if (!takes_other_shapes(*wired.stage, *network)) {
      network->lower = nullptr;
    }
  }
  definition_.detach = nullptr;
  // The graphs and decoded weights are gone; without this their pages would stay resident.
  if (options.memory_budget) malloc_trim(0);
}

LoadedModel::~LoadedModel() {
  for (const std::atomic<Runner*>& runner : idle_runners_) delete runner.load();
}

void LoadedModel::wire_stages(const Options& options) {
  std::map<std::string_view, int> latest;
  const auto number = [&](const FeatureDescription& feature) {
    latest[feature.name] = static_cast<int>(features_.size());
    features_.push_back(&feature);
  };
  std::ranges::for_each(description().inputs, number);
  for (graph::Stage& stage : definition_.stages) {
    WiredStage wired{&stage, {}, static_cast<int>(features_.size()), options};
    for (const FeatureDescription& input : stage.inputs) {
      const auto found = latest.find(input.name);
      require(found != latest.end() || input.optional,
              "stage '{}' reads '{}', which neither the model's inputs nor an earlier stage give",
              stage.name, input.name);
      wired.inputs.push_back(found == latest.end() ? kAbsent : found->second);
    }
    std::ranges::for_each(stage.outputs, number);
    stages_.push_back(std::move(wired));
  }
  std::vector<bool> delivered(features_.size());
  for (const FeatureDescription& output : description().outputs) {
    const auto found = latest.find(output.name);
    require(found != latest.end(), "nothing in the model gives its output '{}'", output.name);
    require(!delivered[found->second], "the model has two outputs named '{}'", output.name);
    delivered[found->second] = true;
    output_features_.push_back(found->second);
    // The caller gets what the model declares, which its last stage may put differently.
    const FeatureDescription*& feature = features_[found->second];
    if (found->second >= std::ssize(description().inputs) && feature->kind == output.kind) {
      feature = &output;
    }
  }
  for (const WiredStage& wired : stages_) {
    const auto first = delivered.begin() + wired.first_output;
    wired.stage->delivered.assign(first, first + std::ssize(wired.stage->outputs));
  }
}

// Several networks each get the least that they need, and the rest in proportion to it.
void LoadedModel::share_budget(std::optional<int64_t> given) {
  if (!given) return plans_.set_budget(available_memory(), 0);
  const int64_t budget = *given;
  const int64_t reserved = fixed_bytes();
  require<InputError>(budget > 0 || budget == kSmallestBudget,
                      "the memory budget must be positive, not {}", budget);
  plans_.set_budget(budget, reserved);
  if (budget == kSmallestBudget) return;

  // A network on its own is left to the planner, which saves planning it twice.
  const bool measure =
      std::ranges::count_if(stages_, &WiredStage::network) > 1 || reserved >= budget;
  std::vector<int64_t> least(stages_.size());
  std::string cause = fmt::format("the model holds {} besides its plans", format_bytes(reserved));
  int64_t largest = reserved;
  for (size_t i = 0; i < stages_.size() && measure; ++i) {
    if (stages_[i].network() == nullptr) continue;
    const plan::BudgetError need = least_need(stages_[i]);
    least[i] = need.smallest();
    if (least[i] > largest) cause = need.cause();
    largest = std::max(largest, least[i]);
  }
  const int64_t needed = std::accumulate(least.begin(), least.end(), int64_t{0});
  const int64_t spare = budget - reserved - needed;
  if (spare < 0) throw plan::BudgetError(budget, reserved + needed, cause);
  for (size_t i = 0; i < stages_.size(); ++i) {
    const double share = needed > 0 ? double(least[i]) / double(needed) : 1;
    stages_[i].options.memory_budget = least[i] + int64_t(share * double(spare));
  }
}

// What the model holds whatever its plans.
int64_t LoadedModel::fixed_bytes() const {
  int64_t bytes = definition_.held_bytes + state_bytes(description());
  for (const graph::Stage& stage : definition_.stages) {
    using Procedure = std::shared_ptr<const graph::Procedure>;
    if (const auto* procedure = std::get_if<Procedure>(&stage.body)) bytes += (*procedure)->bytes();
  }
  return bytes;
}

Plan LoadedModel::plan(std::vector<std::optional<Shape>> shapes) {
  shapes.resize(features_.size());
  Plan plan{.peak_bytes = definition_.held_bytes};
  if (definition_.held_bytes > 0) {
    plan.notes.push_back(fmt::format("{} hold a copy of the model, to plan other input shapes",
                                     format_bytes(definition_.held_bytes)));
  }
  if (const int64_t bytes = state_bytes(description()); bytes > 0) {
    plan.peak_bytes += bytes;
    plan.notes.push_back(fmt::format("{} hold one state", format_bytes(bytes)));
  }
  for (const WiredStage& wired : stages_) {
    const graph::Network* network = wired.network();
    if (network == nullptr) {
      append(plan, plan_of(wired));
      continue;
    }
    graph::Specialization specialization;
    for (size_t i = 0; i < wired.inputs.size(); ++i) {
      const int source = wired.inputs[i];
      specialization.shapes.push_back(shape_for(wired.stage->inputs[i], *network,
                                                source == kAbsent ? std::nullopt : shapes[source],
                                                source >= std::ssize(description().inputs)));
    }
    if (network->round_to_bucket) network->round_to_bucket(specialization);
    const PlanCache::Compiled compiled =
        plans_.compiled({*wired.stage, specialization, wired.options});
    append(plan, compiled->program->plan());
    plan.peak_bytes += compiled->staged_bytes;
    for (const PortBinding& port : compiled->outputs) {
      if (port.role != graph::Port::Role::feature || port.index < 0) continue;
      const int feature = wired.first_output + port.index;
      const bool picture = features_[feature]->kind == FeatureKind::image;
      const Shape& shape = port.type.shape;
      shapes[feature] = picture ? Shape{shape[2], shape[3]} : shape;
    }
  }
  return plan;
}

void LoadedModel::with_runner(FunctionRef<void(Runner&)> use) {
  std::unique_ptr<Runner> runner;
  for (std::atomic<Runner*>& idle : idle_runners_) {
    if (idle.load(std::memory_order_relaxed) != nullptr) runner.reset(idle.exchange(nullptr));
    if (runner) break;
  }
  if (!runner) runner = std::make_unique<Runner>(*this, /*owns_workspaces=*/false);
  use(*runner);
  for (std::atomic<Runner*>& idle : idle_runners_) {
    Runner* none = nullptr;
    if (idle.compare_exchange_strong(none, runner.get())) {
      std::ignore = runner.release();
      return;
    }
  }
}

}  // namespace pippin::runtime
