#pragma once

#include "cpu/kernel.h"
#include "graph/weight_store.h"
#include "plan/layout.h"

namespace pippin::plan {

inline constexpr int kNone = -1;

using SharedKernel = std::shared_ptr<const cpu::Kernel>;

/// Elements that a job makes or reads. Whether they are ever whole in memory is decided later.
struct Tensor {
  enum class Home : uint8_t { arena, weights, input, output };

  Home home = Home::arena;
  DType dtype = DType::float32;  ///< As held.
  Shape shape;
  Order order;
  Shape strides;  ///< When it is whole.
  int producer = kNone;
  std::vector<int> readers;
  bool must_be_whole = false;
  int index = kNone;  ///< Of its port, or of its packing.

  /// If it may be stored in 16 bits: the jobs that copy it to that form, and back.
  int narrowing = kNone;
  int widening = kNone;
  int wide = kNone;  ///< Of that form: the tensor that it stands for.

  int64_t bytes() const { return shape.elements() * static_cast<int64_t>(size_of(dtype)); }
};

/// A kernel with its operands.
struct Job {
  SharedKernel kernel;
  std::shared_ptr<const graph::Op> op;  ///< Null for a copy, and for packing.
  std::vector<graph::Type> input_types;
  std::vector<Access> inputs;  ///< Those that are packed have no tensor.
  std::vector<int> outputs;
  int packed = kNone;            ///< The tensor of its packed weights.
  int moments = kNone;           ///< The tensor for the statistics of its output.
  bool usually_skipped = false;  ///< A copy at a port, which the caller's usual layout makes idle.
  std::vector<std::string> layers;

  /// The part of an input's access that a box of the output needs.
  Box region(int input, const Box& box) const;
};

/// What is traded for memory before any tensor is scheduled.
struct Thrift {
  cpu::Economy economy = cpu::Economy::none;
  bool narrow_storage = false;
};

/// A graph with its kernels and layouts chosen, and a copy wherever two layouts meet.
struct Dataflow {
  std::vector<Tensor> tensors;
  std::vector<Job> jobs;  ///< In the order that they can run; those for 16-bit storage come last.
  int ordinary_jobs = 0;
  std::vector<graph::Packing> packings;
  int64_t weight_bytes = 0;
  int64_t largest_constant_bytes = 0;
  std::vector<int> imports;  ///< The copy for each input port, or `kNone` if it needs none.
};

/// Throws `UnsupportedError` naming each layer that has no kernel.
Dataflow make_dataflow(const graph::Graph& graph, const Thrift& thrift, Precision precision);

/// Whether a node needs no kernel of its own.
bool needs_no_kernel(const graph::Graph& graph, const graph::Node& node);

}  // namespace pippin::plan
