#pragma once

#include <functional>

#include "graph/graph.h"
#include "graph/procedure.h"
#include "pippin/description.h"
#include "pippin/feature.h"

namespace pippin {
struct Options;
namespace plan {
class Program;
}
}  // namespace pippin

namespace pippin::graph {

class WeightStore;

/// What one lowering is for.
struct Specialization {
  /// One per input of the stage: an array's shape as the caller has it, a picture's (height,
  /// width).
  std::vector<Shape> shapes;
  /// The outcomes of the graph's first decisions, for its `Builder`.
  std::vector<Tensor> decided;
  /// For a `Segment`: the values that those before it hand on, and a hash of the outcomes. The hash
  /// is 0 for the whole graph.
  std::vector<ValueId> carried;
  uint64_t history = 0;
};

/// A stage that is a neural network.
struct Network {
  /// Gives the graph for some input shapes, or throws `ModelError` naming every layer that can't
  /// run. Its input ports are the stage's inputs, in order; its output ports are named after the
  /// stage's array and picture outputs, with the shapes that the caller gets. A picture's channels
  /// are in the order of its declared colour space. It keeps the model's bytes alive.
  std::function<Graph(const Specialization&)> lower;

  /// If not empty, why the stage can't run at any shape; it then has no `lower`.
  std::string refusal;

  /// Of a classifier: its labels, and the output port that holds one score for each.
  std::shared_ptr<const Sequence> labels;
  std::string score_port;

  /// The old rank-5 mapping: an array may come with sequence and batch axes before its declared
  /// ones.
  bool takes_leading_axes = false;

  /// If set, rounds sizes along ranged axes up to those of a bucket, in place and without
  /// allocating. The graph for a bucket serves all its sizes, through `Port::Role::extent`.
  std::function<void(Specialization&)> round_to_bucket;

  /// If set, stands in for `plan::compile`: that is how `check` sees each graph with its inputs.
  std::function<std::unique_ptr<plan::Program>(Graph, const Options&, WeightStore&)> compile;
};

/// One step of a model, from named features to named features.
struct Stage {
  std::string name;
  std::vector<FeatureDescription> inputs;
  std::vector<FeatureDescription> outputs;
  std::vector<FeatureDescription> states;
  std::string label_output;
  std::string probability_output;
  std::variant<Network, std::shared_ptr<const Procedure>> body;
  /// Set by the runtime: whether each output goes to the caller, whose memory is not budgeted.
  std::vector<bool> delivered;
};

/// A model, free of the format it came in.
struct Definition {
  ModelDescription description;
  /// In order. A stage reads each input from the last stage before it that has an output of that
  /// name, else from the model's inputs; the model's outputs are found likewise.
  std::vector<Stage> stages;
  int64_t held_bytes = 0;  ///< The copy of the model that `lower` keeps, if any.
  /// If set, the stages read from the model's files. Call it before keeping a `lower` or a constant
  /// past loading, so that those files may change. It returns the bytes of memory that this takes.
  std::function<int64_t()> detach;
};

}  // namespace pippin::graph
