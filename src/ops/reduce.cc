#include "ops/reduce.h"

#include <cmath>
#include "ops/rules.h"

namespace pippin::ops {
namespace {

using Kind = Reduce::Kind;

bool gives_index(Kind kind) { return kind == Kind::argmax || kind == Kind::argmin; }

// As in NumPy, the first NaN wins.
double extreme(Kind kind, const Tensor& x, std::span<const int64_t> members) {
  const double sign = kind == Kind::max || kind == Kind::argmax ? 1 : -1;
  double best = -HUGE_VAL;
  size_t position = 0;
  for (size_t i = 0; i < members.size() && !std::isnan(best); ++i) {
    const double value = sign * x.get(members[i]);
    if (value <= best) continue;
    best = value;
    position = i;
  }
  return gives_index(kind) ? static_cast<double>(position) : sign * best;
}

double reduced(Kind kind, const Tensor& x, std::span<const int64_t> members) {
  if (kind != Kind::sum && kind != Kind::mean && kind != Kind::product)
    return extreme(kind, x, members);
  double result = kind == Kind::product ? 1 : 0;
  for (const int64_t i : members)
    result = kind == Kind::product ? result * x.get(i) : result + x.get(i);
  return kind == Kind::mean ? result / static_cast<double>(members.size()) : result;
}

}  // namespace

std::string Reduce::attributes() const {
  return fmt::format("kind {}, axes {}", static_cast<int>(kind), axes.to_string());
}

std::vector<Type> Reduce::infer(std::span<const Type> inputs) const {
  expect_inputs(inputs, 1, 1);
  expect_axes(axes, inputs[0]);
  require(!gives_index(kind) || axes.count() == 1, "expected one axis, got {}", axes.count());
  return {{gives_index(kind) ? DType::int32 : inputs[0].dtype, collapsed(inputs[0].shape, axes)}};
}

Box Reduce::region(int /*index*/, const Box& output, std::span<const Type> inputs) const {
  return whole_on(output, axes, inputs[0].shape);
}

void Reduce::reference(std::span<const Tensor> inputs, std::span<const Tensor> outputs) const {
  for_each_group(inputs[0].shape(), axes, [&](int64_t group, std::span<const int64_t> members) {
    outputs[0].set(group, reduced(kind, inputs[0], members));
  });
}

}  // namespace pippin::ops
