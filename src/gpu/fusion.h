#pragma once

#include <map>

#include "gpu/target.h"
#include "graph/graph.h"
#include "pippin/options.h"

namespace pippin::gpu {

using graph::Node;
using graph::ValueId;

inline bool is_one_of(const Node& node, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, node.op->name()) != names.end();
}

/// How a primitive joins others in a kernel.
enum class Role : uint8_t {
  view,     ///< Only changes indices, so whoever reads it does that.
  element,  ///< Cheap per element; computed by its reader unless that would repeat the work.
  anchor,   ///< Has a kernel, which also does the pointwise work and the views after it.
  closed,   ///< Has kernels that write its outputs as they are.
};

/// Where a value's elements are.
struct Storage {
  bool stored = false;  ///< Otherwise they exist only in registers.
  DType element = DType::float32;
  Shape strides;
};

/// Ports are dense, except that colour pictures are bytes with their channels side by side.
Storage port_storage(const graph::Graph& graph, const graph::Port& port);

/// The nodes that one step of the plan is built around. It also computes the values that they read
/// and that are not stored.
struct Group {
  const Node* head = nullptr;
  std::vector<const Node*> epilogue;  ///< Each reads the one before, element for element.
  /// More nodes that each thread computes and stores at its own points: after moments, a norm's
  /// scale and shift; after a pointwise node, others of its shape.
  std::vector<const Node*> followers;
  /// In attention, what makes the head's left operand: a product, pointwise nodes, and a softmax.
  std::vector<const Node*> scores;

  ValueId result() const { return (epilogue.empty() ? head : epilogue.back())->outputs[0]; }
};

/// Decides which values of a graph reach memory, in what layout, and which kernel makes each.
class Fusion {
 public:
  Fusion(graph::Graph graph, const Target& target, Precision precision);
  Fusion(const Fusion&) = delete;

  const graph::Graph& graph() const { return graph_; }
  const std::vector<Group>& groups() const { return groups_; }
  const Storage& storage(ValueId value) const { return storage_[value]; }
  const Node* producer(ValueId value) const { return producers_[value]; }
  const std::vector<const Node*>& readers(ValueId value) const { return readers_[value]; }

  /// Whether a convolution or matrix product may round its operands to float16.
  bool multiplies_halves(const Node& node) const;

 private:
  void link();
  void find_attention(const Target& target);
  void store_shared_work();
  void store_deep_work();
  void form_groups();
  void merge_maps();
  Group extend(const Node& anchor, const std::vector<bool>& claimed) const;
  std::vector<const Node*> followers_of(const Group& group, const std::vector<bool>& claimed) const;
  std::vector<bool> find_pictures() const;
  void lay_out();

  graph::Graph graph_;
  Precision precision_;
  std::vector<Storage> storage_;
  std::vector<const Node*> producers_;
  std::vector<std::vector<const Node*>> readers_;
  std::vector<Group> groups_;
  std::map<const Node*, std::vector<const Node*>> scores_;  // By an attention's second product.
  std::vector<bool> in_scores_;                             // By value.
};

}  // namespace pippin::gpu
