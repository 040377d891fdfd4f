// Each element looks for its own updates and applies them in order, so no atomics are needed.

#include "ops/scatter.h"

#include "gpu/kernels/rules.h"

namespace pippin::gpu {
namespace {

using ops::Function;

// Combines `values` with update number `update`, where `hits` holds.
void apply_update(Access& access, const Node& node, Points points, const Index& update,
                  const Lanes& values, const Condition& hits) {
  constexpr std::array kFunctions{Function::add, Function::sub, Function::mul,
                                  Function::div, Function::max, Function::min};
  const auto mode = static_cast<size_t>(node.as<ops::Scatter>()->mode);
  for (Point& point : points) point[1] = update;
  const Lanes updates = access.read(node.inputs[2], points);
  for (size_t lane = 0; lane < points.size(); ++lane) {
    Scalar value = updates[lane];
    if (mode > 0)
      value = access.code.call(kFunctions[mode - 1], {access.code.variable(values[lane]), value});
    access.code.line("if ({}) {} = {};", hits.text(), values[lane].text, value.text);
  }
}

// Applies the updates to points that have the same ones.
void apply_updates(Access& access, const Node& node, const Points& points, const Lanes& values) {
  Code& code = access.code;
  const Point& point = points[0];
  const int64_t size = access.graph.shape(node.inputs[0])[1];
  const int64_t count = access.graph.shape(node.inputs[2])[1];
  const auto read = [&](int input, const Index& update) {
    return access.read_one(node.inputs[input], {point[0], update, point[2]}).text;
  };
  if (node.inputs.size() == 3) {
    for (int64_t update = 0; update < count; ++update) {
      apply_update(access, node, points, update, values,
                   Condition(fmt::format("{0} == {1} || {0} == {2}", read(1, update),
                                         point[1].text(), (point[1] - size).text())));
    }
    return;
  }
  const auto update_at = [&](const std::string& rank) {
    const Index copy(code.variable({rank, true}).text, 0, count - 1);
    return Index("(idx)" + read(4, copy), 0, count - 1);
  };
  const std::string low = code.variable(literal(0, true)).text;
  const std::string high = code.variable(literal(static_cast<double>(count), true)).text;
  code.loop(fmt::format("{} < {}", low, high), [&] {
    const std::string middle =
        code.variable({fmt::format("{0} + ({1} - {0}) / 2", low, high), true}).text;
    code.line("if ({} < {}) {} = {} + 1; else {} = {};", read(3, update_at(middle)),
              point[1].text(), low, middle, high, middle);
  });
  code.loop(fmt::format("{} < {}", low, count), [&] {
    const Index update = update_at(low + "++");
    code.line("if ({} != {}) break;", read(3, update), point[1].text());
    apply_update(access, node, points, update, values, true);
  });
}

}  // namespace

Lanes compute_scatter(Access& access, const Node& node, const Points& points) {
  Lanes values = access.read(node.inputs[0], points);
  std::map<std::string, std::pair<Points, Lanes>> alike;
  for (size_t lane = 0; lane < points.size(); ++lane) {
    const Point source = broadcast_point(points[lane], access.graph.shape(node.inputs[1]));
    auto& [own_points, own_values] = alike[fmt::format("{}, {}, {}", source[0].text(),
                                                       points[lane][1].text(), source[2].text())];
    own_points.push_back(points[lane]);
    own_values.push_back(values[lane] = access.code.variable(values[lane]));
  }
  for (const auto& [key, lanes] : alike) apply_updates(access, node, lanes.first, lanes.second);
  return values;
}

}  // namespace pippin::gpu
