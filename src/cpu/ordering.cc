#include <bit>
#include <cmath>
#include <cstring>
#include <numeric>

#include "cpu/factories.h"
#include "cpu/simd/indexing.h"
#include "ops/sort.h"

// The kernels whose results depend on the order of the elements along an axis.
namespace pippin::cpu {
namespace {

constexpr ops::Axes kMiddleAxis{0b010};
constexpr uint32_t kSignBit = 0x80000000U;

// Bits that compare as the floats do, with both zeros equal and NaN last.
uint32_t sort_key(float value) {
  if (std::isnan(value)) return UINT32_MAX;
  const auto bits = std::bit_cast<uint32_t>(value + 0.0F);
  return (bits & kSignBit) != 0 ? ~bits : bits | kSignBit;
}

uint32_t sort_key(int32_t value) { return static_cast<uint32_t>(value) ^ kSignBit; }

// Sorts by the upper half, and keeps the order of equals. Returns `keys` or `spare`.
uint64_t* radix_sort(uint64_t* keys, uint64_t* spare, int64_t count) {
  uint64_t differing = 0;
  for (int64_t i = 0; i < count; ++i) differing |= keys[i] ^ keys[0];
  for (int shift = 32; shift < 64; shift += 8) {
    if ((differing >> shift & 0xFF) == 0) continue;
    std::array<uint32_t, 256> places{};
    for (int64_t i = 0; i < count; ++i) ++places[keys[i] >> shift & 0xFF];
    std::exclusive_scan(places.begin(), places.end(), places.begin(), 0U);
    for (int64_t i = 0; i < count; ++i) spare[places[keys[i] >> shift & 0xFF]++] = keys[i];
    std::swap(keys, spare);
  }
  return keys;
}

// Sorts each element's key with its position below it, which makes the order stable.
template <class T>
class Sort final : public Kernel {
 public:
  explicit Sort(const Site& site)
      : Kernel("sort", site),
        size_(site.input(0).shape[1]),
        count_(site.output().shape[1]),
        flip_(site.node.as<ops::Sort>()->descending ? UINT32_MAX : 0) {
    allow_any_box(kMiddleAxis);
    take_any_strides();
  }

  void run(const Call& call) const override {
    const Box& box = call.box;
    auto* keys = reinterpret_cast<uint64_t*>(call.scratch);
    for (int64_t a = box.begin[0]; a < box.end[0]; ++a) {
      for (int64_t b = box.begin[2]; b < box.end[2]; ++b) {
        const T* from = address<T>(call.inputs[0], {a, 0, b});
        const uint64_t* sorted = sort(from, call.inputs[0].strides[1], keys);
        auto* to = address<int32_t>(call.outputs[0], {a, 0, b});
        for (int64_t i = 0; i < count_; ++i)
          to[i * call.outputs[0].strides[1]] = static_cast<int32_t>(sorted[i]);
      }
    }
  }

  double cycles(const Box& box) const override {
    const int64_t row = takes_few() ? 2 * size_ + 200 * count_ : 30 * size_;
    return static_cast<double>(box.size(0) * box.size(2) * row);
  }
  int64_t scratch_bytes(const Box& /*box*/) const override {
    return (takes_few() ? count_ : 2 * size_) * int64_t{sizeof(uint64_t)};
  }

 private:
  bool takes_few() const { return count_ * 32 < size_; }

  const uint64_t* sort(const T* from, int64_t stride, uint64_t* keys) const {
    constexpr int64_t kShortRow = 64;
    const auto key = [&](int64_t i) {
      return uint64_t{sort_key(from[i * stride]) ^ flip_} << 32 | static_cast<uint64_t>(i);
    };
    const int64_t held = takes_few() ? count_ : size_;
    for (int64_t i = 0; i < held; ++i) keys[i] = key(i);
    if (held == size_ && size_ > kShortRow) return radix_sort(keys, keys + size_, size_);
    // A heap of the best so far passes over most elements with one comparison to its worst.
    if (held < size_) std::make_heap(keys, keys + held);
    for (int64_t i = held; i < size_; ++i) {
      const T bound = from[static_cast<uint32_t>(keys[0]) * stride];
      const auto loses = [&](T value) { return flip_ != 0 ? value <= bound : value >= bound; };
      while (i + 1 < size_ && loses(from[i * stride])) ++i;
      if (key(i) > keys[0]) continue;
      std::pop_heap(keys, keys + held);
      keys[held - 1] = key(i);
      std::push_heap(keys, keys + held);
    }
    std::sort(keys, keys + held);
    return keys;
  }

  int64_t size_;
  int64_t count_;
  uint32_t flip_;
};

class Scan final : public Kernel {
 public:
  explicit Scan(const Site& site)
      : Kernel("scan", site), integers_(is_integer(site.output().dtype)) {
    allow_any_box(kMiddleAxis);
  }

  void run(const Call& call) const override {
    const Box& box = call.box;
    const ArrayView& x = call.inputs[0];
    const ArrayView& out = call.outputs[0];
    for (int64_t a = box.begin[0]; a < box.end[0]; ++a) {
      const Shape first{a, 0, box.begin[2]};
      if (x.shape[2] > 1) {
        add_rows(address(x, first), x.strides[1], address(out, first), out.strides[1], box);
      } else if (integers_) {
        add_elements<int32_t, int64_t>(address<int32_t>(x, first), address<int32_t>(out, first),
                                       x.shape[1]);
      } else {
        add_elements<float, double>(address(x, first), address(out, first), x.shape[1]);
      }
    }
  }

 private:
  template <class T, class Sum>
  static void add_elements(const T* from, T* to, int64_t count) {
    Sum sum = 0;
    for (int64_t i = 0; i < count; ++i) to[i] = static_cast<T>(sum += from[i]);
  }

  void add_rows(const float* from, int64_t from_stride, float* to, int64_t to_stride,
                const Box& box) const {
    std::memcpy(to, from, box.size(2) * sizeof(float));
    for (int64_t n = 1; n < box.end[1]; ++n) {
      simd::combine(ops::Scatter::Mode::add, integers_, to + (n - 1) * to_stride,
                    from + n * from_stride, to + n * to_stride, box.size(2));
    }
  }

  bool integers_;
};

// Each box that is kept strikes out the later ones that it overlaps.
class Suppress final : public Kernel {
 public:
  explicit Suppress(const Site& site) : Kernel("suppress", site), boxes_(site.input(1).shape[1]) {
    allow_any_box(kMiddleAxis);
  }

  void run(const Call& call) const override {
    const float threshold = *static_cast<const float*>(call.inputs[2].data);
    auto* classes = reinterpret_cast<int32_t*>(call.scratch);
    for (int64_t a = call.box.begin[0]; a < call.box.end[0]; ++a) {
      std::copy_n(address<int32_t>(call.inputs[1], {a, 0}), boxes_, classes);
      auto* kept = address<int32_t>(call.outputs[0], {a, 0});
      int32_t* const end = kept + call.box.size(1);
      for (int32_t i = 0; i < boxes_ && kept < end; ++i) {
        if (classes[i] < 0) continue;
        *kept++ = i;
        simd::suppress(address(call.inputs[0], {a, 0, 0}), boxes_, i, threshold, classes);
      }
      std::fill(kept, end, -1);
    }
  }

  double cycles(const Box& box) const override {
    return static_cast<double>(box.elements() * boxes_);
  }
  int64_t scratch_bytes(const Box& /*box*/) const override { return boxes_ * graph::kHeldBytes; }

 private:
  int64_t boxes_;
};

}  // namespace

KernelPointer make_sort(const Site& site) {
  if (is_integer(site.input(0).dtype)) return std::make_unique<Sort<int32_t>>(site);
  return std::make_unique<Sort<float>>(site);
}

KernelPointer make_scan(const Site& site) { return std::make_unique<Scan>(site); }
KernelPointer make_suppress(const Site& site) { return std::make_unique<Suppress>(site); }

}  // namespace pippin::cpu
