#include "ops/sort.h"

#include <cmath>
#include <numeric>
#include "ops/rules.h"

namespace pippin::ops {

std::string Sort::attributes() const {
  return fmt::format("count {}, descending {}", count, descending);
}

std::vector<Type> Sort::infer(std::span<const Type> inputs) const {
  expect_inputs(inputs, 1, 1);
  expect_rank(inputs[0], 3);
  const Shape& x = inputs[0].shape;
  require(count >= 0 && count <= x[1] && x[1] <= INT32_MAX, "can't take {} of {} elements", count,
          x[1]);
  return {{DType::int32, {x[0], count, x[2]}}};
}

Box Sort::region(int /*index*/, const Box& output, std::span<const Type> inputs) const {
  return output.with(1, 0, inputs[0].shape[1]);
}

void Sort::reference(std::span<const Tensor> inputs, std::span<const Tensor> outputs) const {
  const Shape& x = inputs[0].shape();
  std::vector<int64_t> order(x[1]);
  for_each_group(x, Axes().set(1), [&](int64_t group, std::span<const int64_t> members) {
    const auto less = [&](int64_t i, int64_t j) {
      const double a = inputs[0].get(members[i]);
      const double b = inputs[0].get(members[j]);
      return a < b || (std::isnan(b) && !std::isnan(a));
    };
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(
        order, [&](int64_t i, int64_t j) { return descending ? less(j, i) : less(i, j); });
    for (int64_t i = 0; i < count; ++i) {
      outputs[0].set((group / x[2] * count + i) * x[2] + group % x[2],
                     static_cast<double>(order[i]));
    }
  });
}

}  // namespace pippin::ops
