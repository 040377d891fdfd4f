#pragma once

#include <map>

#include "runtime/compiled_network.h"

namespace pippin::runtime {

/// Takes a prediction through the segments of a network whose shapes, branches or loops depend on
/// data. It keeps its buffers, so a prediction that decides as the last one did allocates nothing.
class Decisions {
 public:
  /// Makes `specialization` ask for the first segment.
  void begin(graph::Specialization& specialization);
  /// Makes it ask for the whole graph again.
  static void end(graph::Specialization& specialization);

  /// Points the workspace's `carried` ports at the buffers.
  void bind(const CompiledNetwork& segment, Workspace& workspace);

  /// After a segment has run: makes `specialization` ask for the one that follows.
  void advance(const CompiledNetwork& segment, const Workspace& workspace,
               graph::Specialization& specialization);

 private:
  /// What the next turn of a loop goes back to.
  struct Mark {
    graph::Tensor outcome;
    uint64_t history = 0;  ///< Before the decision.
    size_t carried = 0;    ///< After it, but for a loop's variables.
  };

  std::map<graph::ValueId, graph::Tensor> carried_;
  /// A turn writes its variables here, since it still reads their old values.
  std::map<graph::ValueId, graph::Tensor> next_;
  std::vector<Mark> marks_;  ///< By decision.
  int64_t turns_ = 0;
};

}  // namespace pippin::runtime
