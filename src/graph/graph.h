#pragma once

#include <optional>
#include <string>
#include <vector>

#include "graph/constant.h"
#include "graph/op.h"

namespace pippin::graph {

/// An index into `Graph::values`.
using ValueId = int32_t;

/// A graph input, a constant, or the output of exactly one node.
struct Value {
  Type type;
  std::string name;  ///< The model's own name for the tensor; empty if it has none.
  std::optional<Constant> constant;
};

struct Node {
  std::shared_ptr<const Op> op;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  std::vector<std::string> layers;  ///< The model's layers that this node does the work of.

  /// The op if it is a `T`, else null.
  template <class T>
  const T* as() const {
    return dynamic_cast<const T*>(op.get());
  }
};

/// Where a graph meets the caller's memory, which may have any type and strides. Floats that leave
/// as integers are rounded to the nearest and saturate.
struct Port {
  /// Only the runtime heeds it. Input ports of other roles follow those of the stage's inputs.
  enum class Role : uint8_t {
    feature,
    /// In: all of the named state. Out: a block of its rank that is written into it after the run,
    /// in the order of the ports.
    state,
    /// Out, after a state's block: int32 (rank), where the block begins. Without it, at zero.
    offset,
    /// int32 (rank): the true sizes of the named feature, whose port has their upper bounds and
    /// holds it in its first corner. An input is padded with zeros. After a state's block, its
    /// sizes.
    extent,
    /// In: int32 (1), a new random number in each prediction.
    seed,
    /// A value that passes from one `Segment` to later ones.
    carried,
  };

  std::string name;
  ValueId value = 0;     ///< For an output: any value, also an input, a constant or another output.
  bool picture = false;  ///< The value is a float (1, channels, height, width); memory is pixels.
  Role role = Role::feature;
};

/// A value that the rest of the graph was shaped by, though only a prediction can tell it.
struct Decision {
  ValueId value = 0;
  ValueId first_later = 0;    ///< Values from this one on were added after the decision.
  std::vector<ValueId> kept;  ///< Values that another outcome than the guess would go on with.
};

struct Graph {
  std::vector<Value> values;
  std::vector<Node> nodes;  ///< Each comes after the nodes that it reads from.
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<Decision> decisions;  ///< See `Builder::decide`.

  const Type& type(ValueId value) const { return values[value].type; }
  const Shape& shape(ValueId value) const { return values[value].type.shape; }

  std::vector<Type> types(std::span<const ValueId> ids) const {
    std::vector<Type> result;
    result.reserve(ids.size());
    for (const ValueId id : ids) result.push_back(type(id));
    return result;
  }

  ValueId add(Value value) {
    values.push_back(std::move(value));
    return static_cast<ValueId>(values.size() - 1);
  }
};

}  // namespace pippin::graph
