#pragma once

#include <memory>
#include <span>
#include <string>

#include "graph/graph.h"
#include "ops/axes.h"
#include "pippin/options.h"

namespace pippin::cpu {

using graph::Box;

inline constexpr int kNoAxis = -1;

/// Of a picture (N, C, H, W).
inline constexpr ops::Axes kChannelAxis{0b10};

/// One piece of work: make `box` of the outputs.
///
/// Views have the whole tensor's shape and are indexed by its coordinates, but only the box, and
/// the op's `region` of each input, are really there. Elements are held as `graph::held_as` says.
struct Call {
  Box box;
  std::span<const ArrayView> inputs;  ///< Those that the kernel packed have no data.
  std::span<const ArrayView> outputs;
  const std::byte* packed = nullptr;
  std::byte* scratch = nullptr;  ///< `scratch_bytes(box)`, on a cache line, content not set.
  int threads = 1;               ///< See `Traits::takes_threads`.
  bool streaming = false;        ///< The output is too large to be read again from cache.
};

/// The address of an element.
template <class T = float>
T* address(const ArrayView& view, const Shape& index) {
  int64_t offset = 0;
  for (int axis = 0; axis < index.rank(); ++axis) offset += index[axis] * view.strides[axis];
  return static_cast<T*>(view.data) + offset;
}

/// How far to go to save memory. Each step also takes the ones before it, as far as they apply.
enum class Economy : uint8_t {
  none,
  packed_late,  ///< Little scratch, and weights that grow when packed are packed before each use.
  plain,        ///< No kernel whose packed weights are larger than plain ones.
  compressed,   ///< Weights are held as their file has them, and decoded for each use.
  mapped,       ///< Weights stay in their file.
};

/// What a kernel is made for. It copies what it needs, and keeps no reference to the graph.
struct Site {
  const graph::Graph& graph;
  const graph::Node& node;
  Economy economy = Economy::none;
  Precision precision = Precision::full;

  bool is_fast() const { return precision == Precision::fast; }
  const graph::Type& input(int index) const { return graph.type(node.inputs[index]); }
  const graph::Type& output(int index = 0) const { return graph.type(node.outputs[index]); }
  int input_count() const { return static_cast<int>(node.inputs.size()); }
  /// Null for an input that is none.
  const graph::Constant* constant(int index) const {
    const std::optional<graph::Constant>& known = graph.values[node.inputs[index]].constant;
    return known ? &*known : nullptr;
  }
};

/// What the planner may assume of a kernel and must provide. By default a kernel is called once,
/// for its whole output, with row-major tensors.
struct Traits {
  std::string name;

  /// Per output axis: a box begins and ends on a multiple of this, or at the axis's end. The size
  /// of the axis forbids splitting it. Outputs of unlike shapes can't be split.
  Shape align;
  /// Per output axis: boxes whose size is a multiple of this waste nothing.
  Shape grain;

  /// Per input: the axes that must be the innermost in memory, in ascending order and without gaps
  /// between them. None: any strides will do.
  std::vector<ops::Axes> input_inner;
  /// The same for the outputs. With none, they are laid out as suits their neighbours.
  ops::Axes output_inner;
  /// The kernel only moves elements, so changing their layout on the way costs little.
  bool relays = false;
  /// It shares its work among `Call::threads` itself, so it is a step of its own.
  bool takes_threads = false;

  /// The inputs that only `pack` reads, what it makes of them, and a hash of all that decides the
  /// result besides their elements.
  std::vector<int> packed_inputs;
  int64_t packed_bytes = 0;
  uint64_t packed_key = 0;
  /// The output axis along which a part of the output reads only a like part of the packed bytes.
  /// `kNoAxis` if a call reads only some of them.
  int packed_axis = 1;
  /// `pack` gets the one constant's codes, as bytes, and their parameters: see graph/coded.h.
  bool packs_codes = false;
};

/// Runs one node. It is immutable, and runs on many threads at once for different boxes.
class Kernel {
 public:
  virtual ~Kernel() = default;

  const Traits& traits() const { return traits_; }

  /// Allocates nothing.
  virtual void run(const Call& call) const = 0;

  /// The estimated time on one core, with the operands in cache.
  virtual double cycles(const Box& box) const { return 2.0 * static_cast<double>(box.elements()); }

  /// Never less for a box that is larger on every axis, wherever it lies.
  virtual int64_t scratch_bytes(const Box& /*box*/) const { return 0; }

  /// Gets the `packed_inputs`, whole and row-major. It runs at load, or before the step if they are
  /// not constant or memory is short, so it allocates nothing.
  virtual void pack(std::span<const ArrayView> /*inputs*/, std::byte* /*packed*/) const {}

 protected:
  Kernel(std::string name, const Site& site);
  explicit Kernel(Traits traits) : traits_(std::move(traits)) {}

  /// Lets boxes begin and end anywhere, except on the axes in `whole`.
  void allow_any_box(ops::Axes whole = {});
  /// These two set the layout of every input and output.
  void take_any_strides();
  void take_channels_innermost();

  Traits traits_;
};

using KernelPointer = std::unique_ptr<const Kernel>;

/// The best kernel for a node, from the table in kernels.cc. Throws `UnsupportedError` if none.
KernelPointer make_kernel(const Site& site);

}  // namespace pippin::cpu
