#pragma once

#include "runtime/decisions.h"
#include "runtime/loaded_model.h"
#include "runtime/state.h"

namespace pippin::runtime {

/// The shape that a network is lowered with for an input that comes as `given`, or not at all.
/// What an earlier stage made is `internal`, and need only have the right number of elements.
Shape shape_for(const FeatureDescription& input, const graph::Network& network,
                const std::optional<Shape>& given, bool internal);

/// Takes features through one network stage.
class NetworkRunner {
 public:
  struct Call {
    std::span<const Feature* const> features;  ///< By number; null if absent.
    std::span<const Target> targets;           ///< One per output of the stage.
    StateBuffers* state;
    plan::RunControl control;
    std::vector<double>* step_seconds;  ///< If set, this stage's are appended.
  };

  NetworkRunner(LoadedModel& model, const WiredStage& wired, const void* owner);

  void run(const Call& call);

 private:
  PlanCache::Request request(const Call& call) const;
  void run_segments(const Call& call);
  void execute(const CompiledNetwork& network, Workspace& workspace, const Call& call);
  void view_input(size_t index, const Call& call);
  void bind_inputs(const CompiledNetwork& network, Workspace& workspace, const Call& call) const;
  void deliver_staged(const CompiledNetwork& network, const Workspace& workspace,
                      const Call& call) const;
  void classify(const ArrayView& scores, const Call& call) const;
  plan::StateTensor& state_of(const PortBinding& port, const Call& call) const;

  LoadedModel& model_;
  const WiredStage& wired_;
  const graph::Network& network_;
  const void* owner_;
  graph::Specialization specialization_;
  std::vector<ArrayView> inputs_;
  std::optional<Decisions> decisions_;  ///< Set once the network has shown that it has any.
  size_t longest_label_ = 0;
};

}  // namespace pippin::runtime
