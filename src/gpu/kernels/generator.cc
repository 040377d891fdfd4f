#include "gpu/kernels/generator.h"

#include "base/arithmetic.h"
#include "base/arrays.h"
#include "base/hash.h"
#include "gpu/kernels/rules.h"
#include "ops/pointwise.h"

namespace pippin::gpu {
namespace {

// The offset of the stored element that has the most to do with a constant point.
int64_t probe(const Fusion& fusion, ValueId value, Point point, bool computes) {
  const graph::Graph& graph = fusion.graph();
  for (; computes || !fusion.storage(value).stored; computes = false) {
    const Node& node = *fusion.producer(value);
    const auto size = [&](ValueId input) { return graph.shape(input).elements(); };
    if (role_of(node) == Role::view) {
      point = source_point(graph, node, point);
      value = node.inputs[0];
    } else if (role_of(node) == Role::element && node.op->name() != "random" &&
               !node.inputs.empty()) {
      value = is_one_of(node, {"gather", "scatter"}) ? node.inputs[0]
                                                     : std::ranges::max(node.inputs, {}, size);
      point = broadcast_point(point, graph.shape(value));
    } else {
      break;
    }
  }
  return offset_of(point, fusion.storage(value).strides).constant();
}

Shape probe_strides(const Fusion& fusion, ValueId value, bool computes) {
  Shape strides = fusion.graph().shape(value);
  const Point origin(strides.rank());
  for (int axis = 0; axis < strides.rank(); ++axis) {
    Point next = origin;
    next[axis] = strides[axis] > 1 ? 1 : 0;
    const int64_t step =
        std::abs(probe(fusion, value, next, computes) - probe(fusion, value, origin, computes));
    strides[axis] = step > 0 ? step : INT64_MAX;
  }
  return strides;
}

}  // namespace

Generator::Generator(const Fusion& fusion, const Target& target)
    : fusion_(fusion), target_(target) {
  for (ValueId id = 0; id < std::ssize(graph().values); ++id) {
    arrays_.push_back({id, fusion.storage(id).element, graph().shape(id).elements(),
                       graph().values[id].constant.has_value()});
  }
}

Array Generator::scratch(DType element, int64_t size) {
  return arrays_.emplace_back(Array{static_cast<int>(arrays_.size()), element, size});
}

Array Generator::weights(DType element, int64_t size, uint64_t key,
                         std::function<void(std::byte*)> fill) {
  const auto [known, added] = weight_ids_.emplace(key, static_cast<int>(arrays_.size()));
  if (!added) return arrays_[known->second];
  const Array array{known->second, element, size, true};
  packings_[array.id] = {key, array.bytes(), std::move(fill)};
  return arrays_.emplace_back(array);
}

graph::Packing Generator::packing(int id) const {
  if (const auto found = packings_.find(id); found != packings_.end()) return found->second;
  const graph::Constant& constant = graph().values[id].constant.value();
  const Storage& storage = fusion_.storage(id);
  return {hash_of(constant.key(), storage.element, hash_bytes(storage.strides.to_string())),
          arrays_[id].bytes(), [constant, storage](std::byte* target) {
            copy_array(constant.read().view(),
                       {target, storage.element, constant.type().shape, storage.strides});
          }};
}

std::optional<Generator::Place> Generator::locate(ValueId value, Point point) const {
  while (!fusion_.storage(value).stored) {
    const Node& node = *fusion_.producer(value);
    if (role_of(node) != Role::view) return {};
    point = source_point(graph(), node, point);
    value = node.inputs[0];
  }
  return Place{arrays_[value], offset_of(point, fusion_.storage(value).strides)};
}

Lanes Access::read(ValueId value, const Points& points) {
  const Storage& storage = generator.fusion().storage(value);
  if (storage.stored) {
    return code.load(generator.arrays()[value], offsets_of(points, storage.strides));
  }
  return compute(*this, *generator.fusion().producer(value), points);
}

Lanes Access::read_broadcast(ValueId value, Points points) {
  for (Point& point : points) point = broadcast_point(point, graph.shape(value));
  return read(value, points);
}

Lanes Access::write(const Group& group, Points points, Lanes values,
                    const std::vector<Condition>& conditions) {
  ValueId value = group.head->outputs[0];
  for (const Node* node : group.epilogue) {
    const ValueId result = node->outputs[0];
    if (node->as<ops::Pointwise>() != nullptr) {
      const size_t rank = graph.shape(result).rank();
      for (Point& point : points) point.insert(point.begin(), rank - point.size(), 0);
      values = evaluate_pointwise(*this, *node, points, value, values);
    } else {
      for (Point& point : points) point = result_point(graph, *node, point);
    }
    value = result;
  }
  code.store(generator.arrays()[value],
             offsets_of(points, generator.fusion().storage(value).strides), values, conditions);
  return values;
}

void Access::write_followers(const Group& group, const Points& points) {
  for (const Node* node : group.followers) {
    write({node}, points, compute(*this, *node, points), std::vector<Condition>(points.size()));
  }
}

Shape apparent_strides(const Fusion& fusion, ValueId value) {
  return probe_strides(fusion, value, false);
}

Shape apparent_strides(const Fusion& fusion, const Node& node) {
  return probe_strides(fusion, node.outputs[0], true);
}

Walk::Walk(const Shape& shape, const Shape& strides, unsigned axes) {
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if ((axes >> axis & 1U) != 0 && shape[axis] > 1) axes_.push_back(axis);
  }
  std::ranges::stable_sort(axes_, std::greater(), [&](int axis) { return strides[axis]; });
  for (const int axis : axes_) sizes_.push_back(shape[axis]);
  if (!axes_.empty()) finest_stride_ = strides[axes_.back()];
}

void Walk::place(const Index& position, Point& point) const {
  const Point parts = unflatten(position, sizes_);
  for (size_t i = 0; i < axes_.size(); ++i) point[axes_[i]] = parts[i];
}

int64_t lanes_for(int64_t count, int64_t limit) {
  int64_t lanes = 1;
  while (lanes * 2 <= limit && count % (lanes * 2) == 0) lanes *= 2;
  return lanes;
}

Kernel for_each_item(Generator& generator, const std::string& name, int64_t count, double seconds,
                     FunctionRef<void(Access&, const Index&)> body) {
  const Target& target = generator.target();
  const int threads =
      count >= int64_t{2048} * target.units ? std::min(256, target.max_threads) : 128;
  Code code(target, ceil_div(count, threads), threads);
  Access access(generator, code);
  code.await_inputs();
  const Index item = code.let(code.group() * threads + code.thread());
  code.when(less(item, count), [&] { body(access, Index(item.text(), 0, count - 1)); });
  return code.finish(name, seconds);
}

}  // namespace pippin::gpu
