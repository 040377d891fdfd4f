#include "cpu/copy.h"

#include <bit>

#include "cpu/loops.h"
#include "cpu/simd/move.h"

namespace pippin::cpu {
namespace {

enum Side : uint8_t { kTo, kFrom };

// Chooses the two levels that one call of the vector code covers.
void choose_inner_levels(Loops& loops, bool converts) {
  constexpr int64_t kShortRun = 4;
  // A call costs as much as moving this many.
  constexpr int64_t kSmallBlock = 32;
  for (int level = 2; loops.stride(0, kFrom) != 1 && level < loops.levels(); ++level) {
    if (loops.stride(level, kFrom) == 1) loops.swap_levels(1, level);
  }
  if (loops.size(0) * loops.size(1) < kSmallBlock) loops.lengthen(1, kSmallBlock);
  const int64_t worthwhile = converts ? 2 * kShortRun : kShortRun;
  if (loops.size(0) < worthwhile && loops.size(1) > loops.size(0)) loops.swap_levels(0, 1);
}

class Copy final : public Kernel {
 public:
  explicit Copy(const Shape& shape)
      : Kernel(
            {.name = "copy", .align = shape, .grain = shape, .input_inner = {{}}, .relays = true}) {
    allow_any_box();
  }

  void run(const Call& call) const override {
    copy(part_of(call.inputs[0], call.box), part_of(call.outputs[0], call.box), call.streaming);
  }

  double cycles(const Box& box) const override { return 0.3 * static_cast<double>(box.elements()); }
};

}  // namespace

void copy(const ArrayView& from, const ArrayView& to, bool streaming) {
  if (to.shape.elements() == 0) return;
  const auto from_size = static_cast<int64_t>(size_of(from.dtype));
  const auto to_size = static_cast<int64_t>(size_of(to.dtype));
  const bool converts = from.dtype != to.dtype;
  Loops loops(to.shape, std::array{to.strides, from.strides});
  choose_inner_levels(loops, converts);

  simd::Move block{.rows = loops.size(1),
                   .columns = loops.size(0),
                   .from_row_stride = loops.stride(1, kFrom),
                   .from_column_stride = loops.stride(0, kFrom),
                   .to_row_stride = loops.stride(1, kTo),
                   .to_column_stride = loops.stride(0, kTo),
                   .streaming = streaming};
  loops.walk(2, [&](const Loops::Offsets& offsets) {
    block.from = static_cast<const std::byte*>(from.data) + offsets[kFrom] * from_size;
    block.to = static_cast<std::byte*>(to.data) + offsets[kTo] * to_size;
    converts ? simd::convert(block, from.dtype, to.dtype) : simd::move(block);
  });
  if (streaming) simd::finish_streaming();
}

uint32_t held_bits(double number, bool integer) {
  const graph::Tensor element({integer ? DType::int32 : DType::float32, {}});
  element.set(0, number);
  return integer ? std::bit_cast<uint32_t>(element.integers()[0])
                 : std::bit_cast<uint32_t>(element.floats()[0]);
}

ArrayView part_of(const ArrayView& view, const Box& box) {
  int64_t offset = 0;
  for (int axis = 0; axis < box.rank(); ++axis) offset += box.begin[axis] * view.strides[axis];
  return {static_cast<std::byte*>(view.data) + offset * static_cast<int64_t>(size_of(view.dtype)),
          view.dtype, box.shape(), view.strides};
}

KernelPointer make_copy(const Shape& shape) { return std::make_unique<Copy>(shape); }

}  // namespace pippin::cpu
