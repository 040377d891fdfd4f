#pragma once

#include "runtime/network_runner.h"

namespace pippin::runtime {

/// Takes one prediction at a time through all the stages of a model.
class Runner {
 public:
  /// Unless it `owns_workspaces`, it shares them with the other runners that don't.
  Runner(LoadedModel& model, bool owns_workspaces);
  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;
  ~Runner();

  /// As `Session::predict`. After an error, `outputs` has the entries that it came with.
  void predict(const Features& inputs, Features& outputs, const PredictOptions& options);

 private:
  void take_inputs(const Features& inputs);
  void take_outputs(Features& outputs);
  void run_stages(const PredictOptions& options);
  void run_procedure(const WiredStage& wired);
  void deliver(Feature value, const Target& target) const;

  LoadedModel& model_;
  const bool owns_workspaces_;
  std::vector<std::unique_ptr<NetworkRunner>> networks_;  ///< By stage; null for a procedure.

  // By feature number.
  std::vector<const Feature*> features_;
  std::vector<Target> targets_;
  std::vector<Feature> intermediates_;

  size_t stage_ = 0;
  const PredictOptions* options_ = nullptr;
  const std::function<void(double)> report_;
};

/// Tells the caller's callback, if there is one, and throws `Cancelled` if it says so.
void report_progress(const PredictOptions& options, double share);

}  // namespace pippin::runtime
