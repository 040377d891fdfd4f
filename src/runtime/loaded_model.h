#pragma once

#include <array>
#include <atomic>

#include "base/function_ref.h"
#include "pippin/model.h"
#include "runtime/output_pool.h"
#include "runtime/plan_cache.h"

namespace pippin::runtime {

class Runner;

/// Every feature of a model has a number: first its inputs, then each stage's outputs.
inline constexpr int kAbsent = -1;

/// A stage with the numbers of the features that it reads and writes.
struct WiredStage {
  graph::Stage* stage;
  std::vector<int> inputs;  ///< `kAbsent` for an optional one that nothing gives.
  int first_output = 0;
  Options options;  ///< With this stage's share of the budget.

  graph::Network* network() const { return std::get_if<graph::Network>(&stage->body); }
  const graph::Procedure& procedure() const {
    return *std::get<std::shared_ptr<const graph::Procedure>>(stage->body);
  }
};

/// How to make a model anew, which `check` does, since a plan keeps neither graphs nor constants.
struct Origin {
  std::function<graph::Definition()> read;
  Options options;
};

/// Reads the file again, and throws if that has changed since now.
Origin origin_of(const std::filesystem::path& path, const Options& options);

/// What all the copies of a `Model` and its sessions share.
class LoadedModel {
 public:
  /// Plans each network for its default shapes.
  LoadedModel(graph::Definition definition, const Options& options);
  LoadedModel(const LoadedModel&) = delete;
  LoadedModel& operator=(const LoadedModel&) = delete;
  ~LoadedModel();

  const ModelDescription& description() const { return definition_.description; }
  const std::vector<WiredStage>& stages() const { return stages_; }
  int threads() const { return threads_; }
  PlanCache& plans() { return plans_; }
  const OutputPool& output_pool() const { return output_pool_; }

  /// By feature number.
  const std::vector<const FeatureDescription*>& features() const { return features_; }
  /// The feature number of each of the model's outputs.
  const std::vector<int>& output_features() const { return output_features_; }

  /// Takes a shape, or none, for each of the model's inputs.
  Plan plan(std::vector<std::optional<Shape>> shapes);

  /// Lends one of the runners that calls without a session share.
  void with_runner(FunctionRef<void(Runner&)> use);

  Origin origin;

 private:
  void wire_stages(const Options& options);
  void share_budget(std::optional<int64_t> given);
  int64_t fixed_bytes() const;

  graph::Definition definition_;
  int threads_;
  std::vector<WiredStage> stages_;
  std::vector<const FeatureDescription*> features_;
  std::vector<int> output_features_;
  PlanCache plans_;
  OutputPool output_pool_;
  std::array<std::atomic<Runner*>, 32> idle_runners_{};
};

/// Calls `use` with a network's default shapes. While that fails, it tries the smallest and then
/// ever larger ones, since a converter's ranges begin at 1 whatever the layers need. Does nothing
/// if some input declares no shape.
void at_declared_shapes(const graph::Stage& stage,
                        FunctionRef<void(const graph::Specialization&)> use);

}  // namespace pippin::runtime
