#include "runtime/views.h"

#include <array>
#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>

#include "base/fail.h"
#include "base/function_ref.h"
#include "base/half.h"
#include "graph/type.h"

namespace pippin::runtime {
namespace {

struct Half {
  uint16_t bits;
};
struct Boolean {
  uint8_t byte;
};

template <class F>
void with_element_type(DType dtype, const F& call) {
  switch (dtype) {
    case DType::float16:
      return call(Half{});
    case DType::float32:
      return call(float{});
    case DType::float64:
      return call(double{});
    case DType::int8:
      return call(int8_t{});
    case DType::uint8:
      return call(uint8_t{});
    case DType::int16:
      return call(int16_t{});
    case DType::uint16:
      return call(uint16_t{});
    case DType::int32:
      return call(int32_t{});
    case DType::int64:
      return call(int64_t{});
    case DType::boolean:
      return call(Boolean{});
  }
}

template <class T>
double widen(T value) {
  return static_cast<double>(value);
}
double widen(Half value) { return half_to_float(value.bits); }
double widen(Boolean value) { return value.byte != 0 ? 1 : 0; }

template <class T>
void narrow(double value, T& to) {
  if constexpr (std::is_integral_v<T>) {
    using Limits = std::numeric_limits<T>;
    if (value >= static_cast<double>(Limits::max())) {
      to = Limits::max();
    } else {
      to =
          std::isnan(value) ? 0 : static_cast<T>(std::max<double>(std::rint(value), Limits::min()));
    }
  } else {
    to = static_cast<T>(value);
  }
}
void narrow(double value, Half& to) { to.bits = float_to_half(static_cast<float>(value)); }
void narrow(double value, Boolean& to) { to.byte = value != 0 ? 1 : 0; }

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
    for (int64_t i = 0; i < count; ++i) values[i] = widen(elements[i * run.stride]);
  });
}

void store(const Widened& values, int64_t count, const Run& run) {
  with_element_type(run.dtype, [&]<class T>(T) {
    auto* elements = reinterpret_cast<T*>(run.data);
    for (int64_t i = 0; i < count; ++i) narrow(values[i], elements[i * run.stride]);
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

int64_t dense_bytes(DType dtype, const Shape& shape) {
  int64_t bound = 1;
  for (const int64_t size : shape) {
    require<InputError>(size >= 0, "the shape {} has a negative size", shape);
    const bool overflowed = __builtin_mul_overflow(bound, std::max<int64_t>(size, 1), &bound);
    require<InputError>(!overflowed && bound <= graph::kMaxElements,
                        "the shape {} has more than {} elements", shape, graph::kMaxElements);
  }
  return shape.elements() * static_cast<int64_t>(size_of(dtype));
}

std::optional<ArrayView> numbers_of(const Feature& feature) {
  if (const auto* array = std::get_if<Array>(&feature)) return *array;
  if (const auto* real = std::get_if<double>(&feature)) {
    return ArrayView{const_cast<double*>(real), DType::float64};
  }
  if (const auto* integer = std::get_if<int64_t>(&feature)) {
    return ArrayView{const_cast<int64_t*>(integer), DType::int64};
  }
  return std::nullopt;
}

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

void fill_array(const ArrayView& view, double value) {
  if (value == 0 && is_dense(view)) {
    std::fill_n(static_cast<std::byte*>(view.data), dense_bytes(view.dtype, view.shape),
                std::byte{});
    return;
  }
  copy_array({&value, DType::float64, view.shape, Shape::filled(view.shape.rank(), 0)}, view);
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

const PixelLayout& layout_of(PixelFormat format) {
  static constexpr std::array<PixelLayout, 8> kLayouts{{{"gray", 1, 0, 0, -1},
                                                        {"gray_float16", 2, 0, 0, -1},
                                                        {"rgb", 3, 0, 1, -1},
                                                        {"bgr", 3, 2, -1, -1},
                                                        {"rgba", 4, 0, 1, 3},
                                                        {"bgra", 4, 2, -1, 3},
                                                        {"argb", 4, 1, 1, 0},
                                                        {"abgr", 4, 3, -1, 0}}};
  const auto index = static_cast<size_t>(format);
  require<InputError>(index < kLayouts.size(), "there is no pixel format {}", index);
  return kLayouts[index];
}

ArrayView planes_of(const Image& image, ColorSpace color) {
  const PixelLayout& layout = layout_of(image.format);
  const bool half = image.format == PixelFormat::gray_float16;
  const int element = half ? 2 : 1;
  const bool blue_first = color == ColorSpace::bgr;
  return {static_cast<std::byte*>(image.data) + layout.red + (blue_first ? 2 * layout.step : 0),
          half ? DType::float16 : DType::uint8,
          {1, is_gray(color) ? 1 : 3, image.height, image.width},
          {0, blue_first ? -layout.step : layout.step, image.row_bytes / element,
           layout.bytes / element}};
}

void make_opaque(const Image& image) {
  const int alpha = layout_of(image.format).alpha;
  if (alpha < 0) return;
  for (int64_t y = 0; y < image.height; ++y) {
    uint8_t* row = static_cast<uint8_t*>(image.data) + y * image.row_bytes + alpha;
    for (int64_t x = 0; x < image.width; ++x) row[4 * x] = 255;
  }
}

}  // namespace pippin::runtime
