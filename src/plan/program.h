#pragma once

#include <functional>
#include <memory>
#include <span>

#include "graph/graph.h"
#include "graph/weight_store.h"
#include "pippin/options.h"
#include "pippin/plan.h"

namespace pippin::plan {

class StateTensor;

/// The optional extras of one run.
struct RunControl {
  /// Called now and then on the calling thread, with the share done so far. What it throws ends the
  /// run and reaches the caller; the executor stays usable.
  const std::function<void(double)>* progress = nullptr;

  /// If not empty, gets the measured seconds of each step of the plan.
  std::span<double> step_seconds;

  /// The caller's CUDA stream, for ports in GPU memory.
  void* stream = nullptr;
};

/// The arena and all else that one prediction at a time needs.
class Executor {
 public:
  virtual ~Executor() = default;

  /// Takes one view per port of the graph, with the port's shape and any type and strides. No
  /// output overlaps an input or another output. Allocates nothing.
  virtual void run(std::span<const ArrayView> inputs, std::span<const ArrayView> outputs,
                   const RunControl& control) = 0;

  /// Offers the state behind an input port for the next run. An executor that takes it ignores the
  /// views of that port and of the state's blocks, and writes those blocks when it is told to.
  virtual bool take_state(size_t /*input*/, StateTensor& /*state*/) { return false; }
  virtual bool writes_block(size_t /*output*/) const { return false; }
  /// After a run whose blocks all lie inside their states.
  virtual void write_blocks() {}
};

/// A graph made ready to run. It is immutable, shared between threads, and outlives its executors.
/// It holds its own copy of every weight, and no `graph::Constant`.
class Program {
 public:
  virtual ~Program() = default;
  virtual const Plan& plan() const = 0;
  virtual std::unique_ptr<Executor> make_executor() const = 0;
};

/// Optimizes, places and plans a graph. Programs that share `weights` share what they pack.
std::unique_ptr<Program> compile(graph::Graph graph, const Options& options,
                                 graph::WeightStore& weights);

}  // namespace pippin::plan
