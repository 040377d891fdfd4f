// The primitives that only move elements.

#include "gpu/kernels/rules.h"
#include "ops/concat.h"
#include "ops/pad.h"
#include "ops/shuffle.h"
#include "ops/slice.h"
#include "ops/transpose.h"

namespace pippin::gpu {
namespace {

// Axes that a reshape leaves whole keep their indices, which no simplifier could always recover.
Point reshaped(const Point& point, const Shape& from, const Shape& to) {
  Point result;
  for (int i = 0, j = 0; j < to.rank();) {
    Index position;
    int64_t taken = 1;
    Shape part{to[j++]};
    while (taken != part.elements()) {
      if (taken < part.elements()) {
        position = position * from[i] + point[i];
        taken *= from[i++];
      } else {
        part.push_back(to[j++]);
      }
    }
    for (const Index& index : unflatten(position.recombined(), part)) result.push_back(index);
  }
  return result;
}

Point to_depth(const ops::Shuffle& op, const Point& point, int64_t shallow_channels) {
  const Index pixel = point[2] % op.block * op.block + point[3] % op.block;
  return {point[0],
          op.channel_major ? point[1] * (op.block * op.block) + pixel
                           : pixel * shallow_channels + point[1],
          point[2] / op.block, point[3] / op.block};
}

Point to_space(const ops::Shuffle& op, const Point& point, int64_t shallow_channels) {
  const int64_t area = op.block * op.block;
  const Index pixel = op.channel_major ? point[1] % area : point[1] / shallow_channels;
  return {point[0], op.channel_major ? point[1] / area : point[1] % shallow_channels,
          point[2] * op.block + pixel / op.block, point[3] * op.block + pixel % op.block};
}

Point shuffled(const graph::Graph& graph, const Node& node, const Point& point, bool forward) {
  const auto& op = *node.as<ops::Shuffle>();
  const int64_t channels = graph.shape(op.to_space ? node.outputs[0] : node.inputs[0])[1];
  return op.to_space == forward ? to_space(op, point, channels) : to_depth(op, point, channels);
}

}  // namespace

Point source_point(const graph::Graph& graph, const Node& view, const Point& point) {
  if (view.as<ops::Shuffle>() != nullptr) return shuffled(graph, view, point, false);
  Point source = point;
  if (const auto* transpose = view.as<ops::Transpose>()) {
    for (int axis = 0; axis < std::ssize(point); ++axis) {
      source[transpose->order[axis]] = point[axis];
    }
  } else if (const auto* slice = view.as<ops::Slice>()) {
    for (int axis = 0; axis < std::ssize(point); ++axis) {
      source[axis] = point[axis] * slice->step[axis] + slice->begin[axis];
    }
  } else {
    source = reshaped(point, graph.shape(view.outputs[0]), graph.shape(view.inputs[0]));
  }
  return source;
}

Point result_point(const graph::Graph& graph, const Node& view, const Point& point) {
  if (view.as<ops::Shuffle>() != nullptr) return shuffled(graph, view, point, true);
  const auto* transpose = view.as<ops::Transpose>();
  if (transpose == nullptr) {
    return reshaped(point, graph.shape(view.inputs[0]), graph.shape(view.outputs[0]));
  }
  Point result;
  for (const int64_t axis : transpose->order) result.push_back(point[axis]);
  return result;
}

Point broadcast_point(const Point& point, const Shape& shape) {
  Point result(point.end() - shape.rank(), point.end());
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] == 1) result[axis] = 0;
  }
  return result;
}

Lanes compute_view(Access& access, const Node& node, const Points& points) {
  Points sources;
  for (const Point& point : points) sources.push_back(source_point(access.graph, node, point));
  return access.read(node.inputs[0], sources);
}

Lanes compute_pad(Access& access, const Node& node, const Points& points) {
  const auto& op = *node.as<ops::Pad>();
  const Shape& shape = access.graph.shape(node.inputs[0]);
  Points sources = points;
  std::vector<Condition> inside(points.size());
  for (size_t lane = 0; lane < points.size(); ++lane) {
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (op.before[axis] == 0 && op.after[axis] == 0) continue;
      Index& index = sources[lane][axis];
      const int64_t last = shape[axis] - 1;
      index = index - op.before[axis];
      if (op.mode == ops::Pad::Mode::reflect) {
        index = clamp(last - absolute(last - absolute(index)), 0, last);
      } else if (op.mode == ops::Pad::Mode::replicate) {
        index = clamp(index, 0, last);
      } else {
        inside[lane] = inside[lane] && within(index, shape[axis]);
        index = confine(index, shape[axis]);
      }
    }
  }
  Lanes values = access.read(node.inputs[0], sources);
  for (size_t lane = 0; lane < points.size(); ++lane) {
    values[lane] =
        access.code.select(inside[lane], values[lane], literal(op.value, values[lane].integer));
  }
  return values;
}

Lanes compute_concat(Access& access, const Node& node, const Points& points) {
  const int axis = node.as<ops::Concat>()->axis;
  Lanes values(points.size());
  int64_t begin = 0;
  for (const ValueId part : node.inputs) {
    const int64_t size = access.graph.shape(part)[axis];
    if (size == 0) continue;
    Points sources = points;
    for (Point& source : sources) source[axis] = confine(source[axis] - begin, size);
    const Lanes read = access.read(part, sources);
    for (size_t lane = 0; lane < points.size(); ++lane) {
      const Condition earlier = begin > 0 ? less(points[lane][axis], begin) : false;
      values[lane] = access.code.select(earlier, values[lane], read[lane]);
    }
    begin += size;
  }
  return values;
}

Kernel generate_state_write(Generator& generator, ValueId state, ValueId block,
                            std::optional<ValueId> offset) {
  const Shape& shape = generator.graph().shape(block);
  const Shape& bounds = generator.graph().shape(state);
  const Array array = generator.arrays()[state];
  const auto body = [&](Access& access, const Index& item) {
    Point point = unflatten(item, shape);
    const Scalar value =
        access.code.convert(access.read(block, {point})[0], array.element == DType::int32);
    for (int axis = 0; offset && axis < shape.rank(); ++axis) {
      const std::string begin = "(idx)" + access.read(*offset, {{axis}})[0].text;
      point[axis] = point[axis] + Index(begin, 0, bounds[axis] - shape[axis]);
    }
    access.code.store(array, {offset_of(point, dense_strides(bounds))}, {value}, {true});
  };
  return for_each_item(generator, "write_state", shape.elements(), 0, body);
}

}  // namespace pippin::gpu
