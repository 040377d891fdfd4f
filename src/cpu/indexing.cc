#include "cpu/simd/indexing.h"

#include <cstring>

#include "cpu/factories.h"
#include "cpu/simd/move.h"
#include "ops/gather.h"
#include "ops/random.h"
#include "ops/rules.h"

namespace pippin::cpu {
namespace {

constexpr ops::Axes kLastAxis{0b100};

// Indices (A or 1, M, B or 1) broadcast.
const int32_t* indices_at(const ArrayView& view, int64_t a, int64_t m, int64_t b) {
  return address<int32_t>(view, {view.shape[0] == 1 ? 0 : a, m, view.shape[2] == 1 ? 0 : b});
}

class Gather final : public Kernel {
 public:
  explicit Gather(const Site& site)
      : Kernel("gather", site), by_rows_(site.input(1).shape[2] < site.output().shape[2]) {
    allow_any_box();
    if (site.output().shape[2] > 1) traits_.input_inner[0] = kLastAxis;
  }

  void run(const Call& call) const override {
    const Box& box = call.box;
    const ArrayView& x = call.inputs[0];
    // With one column, the runs go down the middle axis.
    const bool down = x.shape[2] == 1;
    for (int64_t a = box.begin[0]; a < box.end[0]; ++a) {
      const float* from = address(x, {a, 0, box.begin[2]});
      for (int64_t m = box.begin[1]; m < (down ? box.begin[1] + 1 : box.end[1]); ++m) {
        const int32_t* indices = indices_at(call.inputs[1], a, m, box.begin[2]);
        float* to = address(call.outputs[0], {a, m, box.begin[2]});
        if (by_rows_) {
          std::memcpy(to, from + ops::Gather::position(*indices, x.shape[1]) * x.strides[1],
                      box.size(2) * sizeof(float));
        } else {
          simd::pick(
              {from, x.shape[1], x.strides[1], down ? 0 : 1, indices, to, box.size(down ? 1 : 2)});
        }
      }
    }
  }

  double cycles(const Box& box) const override {
    return (by_rows_ ? 0.3 : 1.5) * static_cast<double>(box.elements());
  }

 private:
  bool by_rows_;
};

class Scatter final : public Kernel {
 public:
  explicit Scatter(const Site& site)
      : Kernel("scatter", site),
        mode_(site.node.as<ops::Scatter>()->mode),
        integers_(is_integer(site.output().dtype)),
        updates_(site.input(2).shape[1]) {
    allow_any_box();
    if (site.output().shape[2] > 1) traits_.input_inner[0] = traits_.input_inner[2] = kLastAxis;
  }

  void run(const Call& call) const override {
    const Box& box = call.box;
    const ArrayView& x = call.inputs[0];
    const ArrayView& updates = call.inputs[2];
    const int64_t size = x.shape[1];
    const int64_t left = box.begin[2];
    const int64_t width = box.size(2);
    // One index serves a whole row, or one element.
    const int64_t run = call.inputs[1].shape[2] == 1 ? width : 1;
    for (int64_t a = box.begin[0]; a < box.end[0]; ++a) {
      const float* from = address(x, {a, 0, left});
      float* to = address(call.outputs[0], {a, 0, left});
      const int64_t stride = call.outputs[0].strides[1];
      const int64_t top = box.begin[1];
      const int64_t rows_at_once = x.strides[1] == width && stride == width ? box.size(1) : 1;
      simd::move({box.size(1) / rows_at_once, rows_at_once * width, from + top * x.strides[1],
                  x.strides[1], 1, to + top * stride, stride});
      for (int64_t m = 0; m < updates.shape[1]; ++m) {
        const int32_t* indices = indices_at(call.inputs[1], a, m, left);
        const float* values = address(updates, {a, m, left});
        for (int64_t b = 0; b < width; b += run) {
          const int64_t row = indices[b] < 0 ? indices[b] + size : indices[b];
          if (row < top || row >= box.end[1]) continue;
          float* place = to + row * stride + b;
          simd::combine(mode_, integers_, place, values + b, place, run);
        }
      }
    }
  }

  // Every box looks at all the updates of its columns.
  double cycles(const Box& box) const override {
    return static_cast<double>(box.elements()) / 4 +
           3 * static_cast<double>(box.size(0) * updates_ * box.size(2));
  }

 private:
  ops::Scatter::Mode mode_;
  bool integers_;
  int64_t updates_;
};

class Random final : public Kernel {
 public:
  explicit Random(const Site& site)
      : Kernel("random", site), stream_(site.node.as<ops::Random>()->stream) {
    allow_any_box();
  }

  void run(const Call& call) const override {
    const Box& box = call.box;
    const uint32_t seed = *static_cast<const uint32_t*>(call.inputs[0].data);
    const int last = box.rank() - 1;
    const Shape strides = dense_strides(call.outputs[0].shape);
    const Shape rows = last < 0 ? Shape{} : ops::collapsed(box.shape(), ops::Axes().set(last));
    Shape index = Shape::filled(box.rank(), 0);
    for (int64_t row = 0; row < rows.elements(); ++row, ops::advance(index, rows)) {
      Shape place = box.begin;
      for (int axis = 0; axis < last; ++axis) place[axis] += index[axis];
      simd::draw(seed, stream_, ops::offset_of(place, strides), address(call.outputs[0], place),
                 last < 0 ? 1 : box.size(last));
    }
  }

 private:
  uint32_t stream_;
};

}  // namespace

KernelPointer make_gather(const Site& site) {
  KernelPointer coded = make_coded_gather(site);
  return coded ? std::move(coded) : std::make_unique<Gather>(site);
}
KernelPointer make_scatter(const Site& site) { return std::make_unique<Scatter>(site); }
KernelPointer make_random(const Site& site) { return std::make_unique<Random>(site); }

}  // namespace pippin::cpu
