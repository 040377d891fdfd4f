#pragma once

#include <optional>

#include "gpu/codegen/code.h"
#include "gpu/fusion.h"
#include "graph/weight_store.h"

namespace pippin::gpu {

using Kernels = std::vector<Kernel>;

/// What the kernels of one graph have in common: the device, the fusion, and the arrays.
class Generator {
 public:
  Generator(const Fusion& fusion, const Target& target);

  const Fusion& fusion() const { return fusion_; }
  const graph::Graph& graph() const { return fusion_.graph(); }
  const Target& target() const { return target_; }

  /// Indexed by id. A value's array has the value's id.
  const std::vector<Array>& arrays() const { return arrays_; }
  Array scratch(DType element, int64_t size);
  /// A constant array that `fill` makes; equal keys promise equal bytes.
  Array weights(DType element, int64_t size, uint64_t key, std::function<void(std::byte*)> fill);
  /// The content of a constant array.
  graph::Packing packing(int id) const;

  struct Place {
    Array array;
    Index offset;
  };
  /// Where an element lies, if only views come between it and memory.
  std::optional<Place> locate(ValueId value, Point point) const;

  /// How many of a value's elements move with one instruction.
  int64_t vector_of(ValueId value) const {
    return arrays_[value].element == DType::float16 ? 8 : 4;
  }

  /// The option that is `tiling_rank` places behind the fastest by estimate. Tests and the fitting
  /// of the estimates try other ranks than 0.
  template <class Option, class Seconds>
  const Option& choose(const std::vector<Option>& options, Seconds seconds) const {
    std::vector<std::pair<double, const Option*>> ranking;
    ranking.reserve(options.size());
    for (const Option& option : options)
      ranking.emplace_back(std::invoke(seconds, option), &option);
    const auto chosen = ranking.begin() + static_cast<ptrdiff_t>(tiling_rank % ranking.size());
    std::ranges::nth_element(ranking, chosen);
    return *chosen->second;
  }
  size_t tiling_rank = 0;

  /// By value: the sums and sums of squares (N, C, parts, 2) that its producer gathered.
  std::map<ValueId, Array> partial_moments;

 private:
  const Fusion& fusion_;
  const Target& target_;
  std::vector<Array> arrays_;
  std::map<int, graph::Packing> packings_;
  std::map<uint64_t, int> weight_ids_;
};

/// Reads and writes the values of a graph inside one kernel, computing those that are not stored.
/// All points lie inside their values.
class Access {
 public:
  Access(Generator& owner, Code& kernel) : generator(owner), graph(owner.graph()), code(kernel) {}

  Lanes read(ValueId value, const Points& points);
  /// Of an operand that broadcasts to the points' shape.
  Lanes read_broadcast(ValueId value, Points points);
  Scalar read_one(ValueId value, const Point& point) {
    return code.let(read_broadcast(value, {point})[0]);
  }
  /// Takes the head's results through the group's epilogue, stores those whose condition holds, and
  /// returns them all.
  Lanes write(const Group& group, Points points, Lanes values,
              const std::vector<Condition>& conditions);

  /// Computes and stores the group's followers at these points.
  void write_followers(const Group& group, const Points& points);

  Generator& generator;
  const graph::Graph& graph;
  Code& code;
};

/// About how far apart in memory the elements are that a step along each axis reads.
Shape apparent_strides(const Fusion& fusion, ValueId value);
/// Likewise for computing the output of a node, even if that is stored.
Shape apparent_strides(const Fusion& fusion, const Node& node);

/// A walk over some axes of a shape in the order of memory.
class Walk {
 public:
  /// `axes` has a bit for each axis taken.
  Walk(const Shape& shape, const Shape& strides, unsigned axes = ~0U);

  int64_t size() const { return sizes_.elements(); }
  /// The stride of its last axis; the largest number if it has none.
  int64_t finest_stride() const { return finest_stride_; }
  /// Sets its axes of `point`.
  void place(const Index& position, Point& point) const;

 private:
  std::vector<int> axes_;
  Shape sizes_;
  int64_t finest_stride_ = INT64_MAX;
};

/// The largest power of two up to `limit` that divides `count`.
int64_t lanes_for(int64_t count, int64_t limit);

/// A kernel with one thread for each of `count` items, which have no need of each other.
Kernel for_each_item(Generator& generator, const std::string& name, int64_t count, double seconds,
                     FunctionRef<void(Access&, const Index&)> body);

}  // namespace pippin::gpu
