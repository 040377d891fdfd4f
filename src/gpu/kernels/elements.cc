// The primitives that compute each element from a few others, and the kernel that maps any such.

#include <bit>

#include "base/arithmetic.h"
#include "base/hash.h"
#include "gpu/kernels/rules.h"
#include "ops/conv.h"
#include "ops/pool.h"
#include "ops/random.h"
#include "ops/resize.h"

namespace pippin::gpu {
namespace {

// One field of each output's taps along an axis. The host makes them, since they take doubles.
template <class T>
Lanes read_taps(Access& access, const ops::Sampling& sampling, int64_t input_size,
                const std::vector<Index>& outputs, T ops::Sampling::Taps::*field) {
  constexpr bool kInteger = std::is_integral_v<T>;
  const uint64_t key = hash_bytes(fmt::format("taps {} {} {} {} {}", kInteger, sampling.size,
                                              sampling.scale, sampling.offset, input_size));
  const Array table = access.generator.weights(
      kInteger ? DType::int32 : DType::float32, sampling.size, key, [=](std::byte* bytes) {
        using Element = std::conditional_t<kInteger, int32_t, float>;
        for (int64_t i = 0; i < sampling.size; ++i) {
          reinterpret_cast<Element*>(bytes)[i] =
              static_cast<Element>(sampling.taps(i, input_size).*field);
        }
      });
  return access.code.load(table, outputs);
}

// Resamples the axes from `axis` on.
Lanes resample(Access& access, const Node& node, Points points, int axis) {
  if (axis == 4) return access.read(node.inputs[0], points);
  const auto& op = *node.as<ops::Resize>();
  const ops::Sampling& sampling = op.sampling[axis - 2];
  const int64_t size = access.graph.shape(node.inputs[0])[axis];
  std::vector<Index> outputs;
  for (const Point& point : points) outputs.push_back(point[axis]);
  const Lanes firsts = read_taps(access, sampling, size, outputs, &ops::Sampling::Taps::first);
  for (size_t lane = 0; lane < points.size(); ++lane) {
    points[lane][axis] = Index(fmt::format("(idx){}", firsts[lane].text), 0, size - 1);
  }
  Lanes values = resample(access, node, points, axis + 1);
  if (!op.linear) return values;

  const Lanes weights = read_taps(access, sampling, size, outputs, &ops::Sampling::Taps::weight);
  for (Point& point : points) point[axis] = clamp(point[axis] + 1, 0, size - 1);
  const Lanes seconds = resample(access, node, points, axis + 1);
  for (size_t lane = 0; lane < points.size(); ++lane) {
    values[lane] = access.code.let(
        Scalar{fmt::format("{2} > 0.0f ? {0} + ({1} - {0}) * {2} : {0}", values[lane].text,
                           seconds[lane].text, weights[lane].text)});
  }
  return values;
}

// About how many instructions one element of a node's output takes.
double work_per_element(const graph::Graph& graph, const Node& node) {
  if (const auto* pointwise = node.as<ops::Pointwise>()) {
    return 6.0 * static_cast<double>(pointwise->terms.size());
  }
  if (const auto* pool = node.as<ops::Pool>()) {
    return 5.0 * static_cast<double>(pool->window[0].size * pool->window[1].size);
  }
  if (node.as<ops::Conv>() == nullptr) return 4;
  return 5.0 * static_cast<double>(graph.shape(node.inputs[1]).elements()) /
         static_cast<double>(graph.shape(node.outputs[0])[1]);
}

// The axis that is finest in a node's output, if the node reads far apart along it.
std::optional<int> transposed_axis(const Fusion& fusion, const Group& group, const Shape& read) {
  const Shape& shape = fusion.graph().shape(group.result());
  const Shape& written = fusion.storage(group.result()).strides;
  for (int axis = 0; axis < shape.rank() && group.followers.empty(); ++axis) {
    if (written[axis] == 1 && shape[axis] >= 64 && read[axis] >= 32 &&
        std::ranges::count(read, 1) > 0 && read[axis] != INT64_MAX) {
      return axis;
    }
  }
  return {};
}

// A few threads write at least 32 bytes along `axis`, and the others follow the order of the input.
Kernel generate_transposing_map(Generator& generator, const Group& group, const Shape& read,
                                int axis, double seconds) {
  const Shape& shape = generator.graph().shape(group.result());
  const int64_t lanes = lanes_for(shape[axis], generator.vector_of(group.result()));
  const int64_t few = std::max<int64_t>(4, 16 / lanes);
  Shape pieces = shape;
  pieces[axis] = ceil_div(shape[axis], few * lanes);
  const Walk walk(pieces, read);
  const auto body = [&](Access& access, const Index& item) {
    Point piece(shape.rank());
    walk.place(item / few, piece);
    Points points(lanes, piece);
    std::vector<Condition> inside;
    for (int64_t lane = 0; lane < lanes; ++lane) {
      const Index position = (piece[axis] * few + item % few) * lanes + lane;
      points[lane][axis] = confine(position, shape[axis]);
      inside.push_back(less(position, shape[axis]));
    }
    access.write(group, points, compute(access, *group.head, points), inside);
  };
  return for_each_item(generator, "transpose", walk.size() * few, seconds, body);
}

}  // namespace

Lanes evaluate(Code& code, const ops::Pointwise& expression, size_t count,
               FunctionRef<Lanes(int)> read) {
  using Kind = ops::Term::Kind;
  std::vector<Lanes> results;
  for (const ops::Term& term : expression.terms) {
    Lanes lanes = term.kind == Kind::input ? read(term.arguments[0]) : Lanes();
    for (size_t lane = lanes.size(); lane < count; ++lane) {
      if (term.kind == Kind::literal) {
        lanes.push_back(literal(term.value, term.integer));
      } else if (term.kind == Kind::convert) {
        lanes.push_back(code.convert(results[term.arguments[0]][lane], term.integer));
      } else {
        Lanes arguments;
        for (int i = 0; i < term.arity(); ++i)
          arguments.push_back(results[term.arguments[i]][lane]);
        lanes.push_back(code.call(term.function, arguments));
      }
    }
    results.push_back(std::move(lanes));
  }
  return results.back();
}

Lanes evaluate_pointwise(Access& access, const Node& node, const Points& points, ValueId known,
                         const Lanes& values) {
  return evaluate(access.code, *node.as<ops::Pointwise>(), points.size(), [&](int position) {
    const ValueId input = node.inputs[position];
    return input == known ? values : access.read_broadcast(input, points);
  });
}

Lanes compute_pointwise(Access& access, const Node& node, const Points& points) {
  return evaluate_pointwise(access, node, points, -1, {});
}

Lanes compute_resize(Access& access, const Node& node, const Points& points) {
  return resample(access, node, points, 2);
}

Lanes compute_gather(Access& access, const Node& node, const Points& points) {
  const int64_t size = access.graph.shape(node.inputs[0])[1];
  const Lanes indices = access.read_broadcast(node.inputs[1], points);
  Points sources = points;
  for (size_t lane = 0; lane < points.size(); ++lane) {
    const std::string position =
        access.code.let("idx", fmt::format("MIN(MAX({0} < 0 ? {0} + {1} : {0}, 0), {2})",
                                           indices[lane].text, size, size - 1));
    sources[lane][1] = Index(position, 0, size - 1);
  }
  return access.read(node.inputs[0], sources);
}

Lanes compute_random(Access& access, const Node& node, const Points& points) {
  const auto& op = *node.as<ops::Random>();
  access.code.define(R"(INLINE uint scramble(uint x) {
  x = (x ^ (x >> 16)) * 0x7FEB352Du;
  x = (x ^ (x >> 15)) * 0x846CA68Bu;
  return x ^ (x >> 16);
})");
  const std::string key = access.code.let(
      "uint", fmt::format("scramble(scramble((uint){} + 0x9E3779B9u) + {}u)",
                          access.read(node.inputs[0], {Point(1)})[0].text, op.stream));
  Lanes values;
  for (const Point& point : points) {
    values.push_back(access.code.let(Scalar{fmt::format(
        "((scramble(scramble((uint)({0}) + {1}) ^ {1}) >> 9) + 0.5f) * {2}",
        offset_of(point, dense_strides(op.shape)).text(), key, literal(0x1p-23).text)}));
  }
  return values;
}

Kernels generate_map(Generator& generator, const Group& group) {
  const Node& node = *group.head;
  const Target& target = generator.target();
  const Shape& shape = generator.graph().shape(node.outputs[0]);
  const Fusion& fusion = generator.fusion();
  // A window reads more than it writes, so its input sets the order.
  const Walk walk(shape, role_of(node) == Role::anchor ? apparent_strides(fusion, node.inputs[0])
                                                       : fusion.storage(node.outputs[0]).strides);
  // Small tensors get more threads instead of wider ones.
  const int64_t widest = generator.vector_of(group.result());
  const auto lanes = static_cast<int64_t>(std::bit_floor<uint64_t>(
      std::clamp<int64_t>(walk.size() / (int64_t{256} * target.units), 2, widest)));
  const double seconds = static_cast<double>(walk.size()) *
                         work_per_element(generator.graph(), node) /
                         (target.units * target.lanes * target.clock);
  if (role_of(node) != Role::anchor) {
    const Shape read = apparent_strides(fusion, node);
    if (const auto axis = transposed_axis(fusion, group, read)) {
      return {generate_transposing_map(generator, group, read, *axis, seconds)};
    }
  }
  const auto make = [&](Access& access, const Index& first, int64_t count) {
    Points points(count, Point(shape.rank()));
    for (int64_t lane = 0; lane < count; ++lane) walk.place(first + lane, points[lane]);
    access.write(group, points, compute(access, node, points), std::vector<Condition>(count));
    access.write_followers(group, points);
  };
  // The elements past the last whole vector have a thread each.
  const int64_t vectors = walk.size() / lanes;
  const int64_t rest = walk.size() % lanes;
  const auto body = [&](Access& access, const Index& item) {
    access.code.when(less(item, vectors),
                     [&] { make(access, Index(item.text(), 0, vectors - 1) * lanes, lanes); });
    access.code.when(within(item - vectors, rest), [&] {
      make(access, Index(item.text(), vectors, vectors + rest - 1) + vectors * (lanes - 1), 1);
    });
  };
  return {for_each_item(generator, std::string(node.op->name()), vectors + rest, seconds, body)};
}

}  // namespace pippin::gpu
