// The kernels that are a few strided copies: padding, concatenation and pixel shuffle.

#include "cpu/copy.h"
#include "cpu/factories.h"
#include "ops/concat.h"
#include "ops/pad.h"
#include "ops/shuffle.h"

namespace pippin::cpu {
namespace {

class Mover : public Kernel {
 public:
  double cycles(const Box& box) const override {
    return 0.25 * static_cast<double>(box.elements());
  }

 protected:
  explicit Mover(const Site& site) : Kernel(std::string(site.node.op->name()), site) {
    allow_any_box();
    take_any_strides();
    traits_.relays = true;
  }
};

class Pad final : public Mover {
 public:
  explicit Pad(const Site& site)
      : Mover(site),
        op_(*site.node.as<ops::Pad>()),
        filler_(held_bits(op_.value, is_integer(site.output().dtype))) {}

  void run(const Call& call) const override { copy_parts(call, 0, call.box, call.inputs[0]); }

 private:
  // Splits the box on each axis into what lies before, in and after the input. `source` is indexed
  // like the output on the axes that are done.
  void copy_parts(const Call& call, int axis, const Box& box, const ArrayView& source) const {
    if (axis == box.rank()) {
      return copy(part_of(source, box), part_of(call.outputs[0], box), call.streaming);
    }
    const int64_t size = call.inputs[0].shape[axis];
    const int64_t before = op_.before[axis];
    const std::array<int64_t, 4> edges{0, before, before + size, before + size + op_.after[axis]};
    for (int side = 0; side < 3; ++side) {
      const Box part = box.with(axis, std::max(box.begin[axis], edges[side]),
                                std::min(box.end[axis], edges[side + 1]));
      if (part.size(axis) == 0) continue;
      if (side != 1 && op_.mode == ops::Pad::Mode::constant) {
        uint32_t filler = filler_;
        copy({&filler, call.outputs[0].dtype, part.shape(), Shape::filled(box.rank(), 0)},
             part_of(call.outputs[0], part));
        continue;
      }
      // The input index is `pivot + direction * (output index - before - pivot)`.
      const int64_t pivot = side == 2 ? size - 1 : 0;
      const int64_t direction = side == 1 ? 1 : op_.mode == ops::Pad::Mode::reflect ? -1 : 0;
      ArrayView moved = source;
      moved.data = static_cast<float*>(source.data) +
                   (pivot - direction * (before + pivot)) * source.strides[axis];
      moved.strides[axis] *= direction;
      copy_parts(call, axis + 1, part, moved);
    }
  }

  ops::Pad op_;
  uint32_t filler_;
};

class Concat final : public Mover {
 public:
  explicit Concat(const Site& site) : Mover(site), axis_(site.node.as<ops::Concat>()->axis) {}

  void run(const Call& call) const override {
    int64_t offset = 0;
    for (const ArrayView& input : call.inputs) {
      const int64_t first = std::max(call.box.begin[axis_], offset);
      const int64_t last = std::min(call.box.end[axis_], offset + input.shape[axis_]);
      if (first < last) {
        copy(part_of(input, call.box.with(axis_, first - offset, last - offset)),
             part_of(call.outputs[0], call.box.with(axis_, first, last)));
      }
      offset += input.shape[axis_];
    }
  }

 private:
  int axis_;
};

class Shuffle final : public Mover {
 public:
  explicit Shuffle(const Site& site) : Mover(site), op_(*site.node.as<ops::Shuffle>()) {
    traits_.align[1] = traits_.grain[1] = site.output().shape[1];
    for (const int axis : {2, 3})
      traits_.align[axis] = traits_.grain[axis] = op_.to_space ? op_.block : 1;
  }

  // Both sides are seen as (N, shallow channel, row, row in block, column, column in block).
  void run(const Call& call) const override {
    const int64_t block = op_.block;
    ArrayView shallow = op_.to_space ? call.outputs[0] : call.inputs[0];
    ArrayView deep = op_.to_space ? call.inputs[0] : call.outputs[0];
    const int64_t channels = shallow.shape[1];
    const Shape s = shallow.strides;
    const Shape d = deep.strides;
    const int64_t pixel = op_.channel_major ? d[1] : channels * d[1];
    shallow.strides = {s[0], s[1], block * s[2], s[2], block * s[3], s[3]};
    deep.strides = {
        d[0], op_.channel_major ? block * block * d[1] : d[1], d[2], block * pixel, d[3], pixel};

    const int64_t scale = op_.to_space ? block : 1;
    const Box& box = call.box;
    const Box blocks{{box.begin[0], 0, box.begin[2] / scale, 0, box.begin[3] / scale, 0},
                     {box.end[0], channels, box.end[2] / scale, block, box.end[3] / scale, block}};
    copy(part_of(op_.to_space ? deep : shallow, blocks),
         part_of(op_.to_space ? shallow : deep, blocks), call.streaming);
  }

 private:
  ops::Shuffle op_;
};

}  // namespace

KernelPointer make_pad(const Site& site) { return std::make_unique<Pad>(site); }
KernelPointer make_concat(const Site& site) { return std::make_unique<Concat>(site); }
KernelPointer make_shuffle(const Site& site) { return std::make_unique<Shuffle>(site); }

}  // namespace pippin::cpu
