#include "base/arrays.h"

#include <array>
#include <cmath>
#include <cstring>
#include <numeric>

#include "base/elements.h"
#include "base/fail.h"
#include "base/function_ref.h"

namespace pippin {
namespace {

// Elements at even steps.
struct Run {
  std::byte* data;
  DType dtype;
  int64_t stride;
};

constexpr int64_t kRunLength = 256;
using Widened = std::array<double, kRunLength>;

void load(const Run& run, int64_t count, Widened& values) {
  with_element_type(run.dtype, [&]<class T>(T) {
    const auto* elements = reinterpret_cast<const T*>(run.data);
    for (int64_t i = 0; i < count; ++i) values[i] = converted<double>(elements[i * run.stride]);
  });
}

void store(const Widened& values, int64_t count, const Run& run) {
  with_element_type(run.dtype, [&]<class T>(T) {
    auto* elements = reinterpret_cast<T*>(run.data);
    for (int64_t i = 0; i < count; ++i) elements[i * run.stride] = converted<T>(values[i]);
  });
}

// Visits two arrays of one shape together, in runs of at most `kRunLength`.
void for_each_run(const ArrayView& a, const ArrayView& b,
                  FunctionRef<void(const Run&, const Run&, int64_t count)> visit) {
  const int64_t total = a.shape.elements();
  // The trailing axes that both arrays step through evenly make one line.
  int outer = a.shape.rank();
  int64_t length = 1;
  int64_t a_step = 1;
  int64_t b_step = 1;
  for (; outer > 0; --outer) {
    const int axis = outer - 1;
    if (length == 1) {
      a_step = a.strides[axis];
      b_step = b.strides[axis];
    } else if (a.shape[axis] != 1 &&
               (a.strides[axis] != a_step * length || b.strides[axis] != b_step * length)) {
      break;
    }
    length *= a.shape[axis];
  }
  const auto run_at = [outer](const ArrayView& view, int64_t line, int64_t first, int64_t step) {
    int64_t offset = first * step;
    for (int axis = outer - 1; axis >= 0; --axis) {
      offset += line % view.shape[axis] * view.strides[axis];
      line /= view.shape[axis];
    }
    return Run{static_cast<std::byte*>(view.data) + offset * std::ptrdiff_t(size_of(view.dtype)),
               view.dtype, step};
  };
  for (int64_t line = 0; line * length < total; ++line) {
    for (int64_t first = 0; first < length; first += kRunLength) {
      visit(run_at(a, line, first, a_step), run_at(b, line, first, b_step),
            std::min(kRunLength, length - first));
    }
  }
}

// The addresses [first, second) that an array touches.
std::pair<intptr_t, intptr_t> addresses_of(const ArrayView& view) {
  const auto element = static_cast<intptr_t>(size_of(view.dtype));
  auto low = reinterpret_cast<intptr_t>(view.data);
  intptr_t high = low + element;
  for (int axis = 0; axis < view.shape.rank(); ++axis) {
    if (view.shape[axis] == 0) return {0, 0};
    const intptr_t reach = (view.shape[axis] - 1) * view.strides[axis] * element;
    (reach < 0 ? low : high) += reach;
  }
  return {low, high};
}

}  // namespace

bool is_dense(const ArrayView& view) {
  int64_t stride = 1;
  for (int axis = view.shape.rank() - 1; axis >= 0; --axis) {
    if (view.shape[axis] != 1 && view.strides[axis] != stride) return false;
    stride *= view.shape[axis];
  }
  return true;
}

ArrayView block_of(ArrayView view, const Shape& sizes, const Shape& begin) {
  const int64_t offset =
      std::inner_product(begin.begin(), begin.end(), view.strides.begin(), int64_t{0});
  view.data = static_cast<std::byte*>(view.data) + offset * std::ptrdiff_t(size_of(view.dtype));
  view.shape = sizes;
  return view;
}

void copy_array(const ArrayView& from, const ArrayView& to) {
  require<InputError>(from.device == Device::cpu && to.device == Device::cpu,
                      "this array is handled on the host, so it can't be in GPU memory");
  const auto size = static_cast<int64_t>(size_of(from.dtype));
  for_each_run(from, to, [size](const Run& source, const Run& target, int64_t count) {
    if (source.dtype == target.dtype && source.stride == 1 && target.stride == 1) {
      std::memmove(target.data, source.data, count * size);
    } else if (source.dtype == DType::int64 && target.dtype == DType::int64) {
      // A double can't hold every int64.
      for (int64_t i = 0; i < count; ++i) {
        std::memmove(target.data + i * target.stride * size, source.data + i * source.stride * size,
                     size);
      }
    } else {
      Widened values;
      load(source, count, values);
      store(values, count, target);
    }
  });
}

std::optional<double> first_outside(const ArrayView& view, double min, double max) {
  std::optional<double> found;
  for_each_run(view, view, [&](const Run& run, const Run&, int64_t count) {
    Widened values;
    load(run, count, values);
    for (int64_t i = 0; i < count && !found; ++i) {
      if (values[i] != std::trunc(values[i]) || values[i] < min || values[i] > max) {
        found = values[i];
      }
    }
  });
  return found;
}

bool overlap(const ArrayView& a, const ArrayView& b) {
  const auto [a_low, a_high] = addresses_of(a);
  const auto [b_low, b_high] = addresses_of(b);
  return a.device == b.device && a_low < b_high && b_low < a_high;
}

bool overlaps_itself(const ArrayView& view) {
  if (is_dense(view) || view.shape.elements() == 0) return false;
  // Each axis must step past all that the axes with shorter steps reach.
  for (int axis = 0; axis < view.shape.rank(); ++axis) {
    const int64_t step = std::abs(view.strides[axis]);
    int64_t reach = 0;
    for (int other = 0; other < view.shape.rank(); ++other) {
      if (other != axis && std::abs(view.strides[other]) <= step) {
        reach += (view.shape[other] - 1) * std::abs(view.strides[other]);
      }
    }
    if (view.shape[axis] > 1 && step <= reach) return true;
  }
  return false;
}

}  // namespace pippin
