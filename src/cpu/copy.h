#pragma once

#include "cpu/kernel.h"

namespace pippin::cpu {

/// Copies `to.shape` elements between any strides. If the types differ, one is float32 or int32.
void copy(const ArrayView& from, const ArrayView& to, bool streaming = false);

/// A number as an element of a float32 or an int32 tensor.
uint32_t held_bits(double number, bool integer);

/// A box of a view, indexed from its corner.
ArrayView part_of(const ArrayView& view, const Box& box);

/// Moves a tensor to another layout or type: into the graph, out of it, or between two kernels.
KernelPointer make_copy(const Shape& shape);

}  // namespace pippin::cpu
