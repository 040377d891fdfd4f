#pragma once

#include "graph/segment.h"
#include "plan/program.h"

namespace pippin::runtime {

/// What the runtime does with one port of a graph.
struct PortBinding {
  graph::Port::Role role = graph::Port::Role::feature;
  graph::Type type;
  int index = -1;   ///< Among the stage's inputs, outputs or states; -1 if it is none of them.
                    ///< Of a `carried` port, its value.
  int offset = -1;  ///< The ports that give this one's place and true sizes; -1 if none does.
  int extent = -1;

  /// Whether the graph meets a buffer of the workspace here, rather than the feature or state.
  bool staged = false;
};

/// A network planned for one set of input shapes.
struct CompiledNetwork {
  /// Lowers and plans.
  CompiledNetwork(const graph::Stage& stage, graph::Specialization shapes, const Options& options,
                  graph::WeightStore& weights);

  /// What each workspace takes.
  int64_t workspace_bytes() const;

  const graph::Stage* stage;
  graph::Specialization specialization;
  std::vector<PortBinding> inputs;
  std::vector<PortBinding> outputs;
  int score_port = -1;
  bool has_decisions = false;
  bool gives_outputs = true;  ///< False for a segment that ends at a decision.
  std::optional<graph::TurnEnd> turn;
  int64_t staged_bytes = 0;  ///< Of staged ports, and of results kept for later stages.
  std::unique_ptr<plan::Program> program;
};

/// All that one prediction of a compiled network writes to.
struct Workspace {
  explicit Workspace(const CompiledNetwork& network);

  std::unique_ptr<plan::Executor> executor;
  std::vector<Array> staging;
  std::vector<ArrayView> inputs;  ///< One per port; those of staged ports never change.
  std::vector<ArrayView> outputs;
};

}  // namespace pippin::runtime
