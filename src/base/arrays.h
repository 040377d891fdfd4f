#pragma once

#include <optional>

#include "pippin/array_view.h"

// Plain work on strided memory.
namespace pippin {

bool is_dense(const ArrayView& view);

/// The block of `sizes` that starts at `begin`, or at zero.
ArrayView block_of(ArrayView view, const Shape& sizes, const Shape& begin = {});

/// Copies between host arrays of one shape and any types. Floats round to integers and saturate.
void copy_array(const ArrayView& from, const ArrayView& to);

/// The first element that is not a whole number in [min, max], if there is one.
std::optional<double> first_outside(const ArrayView& view, double min, double max);

/// Whether the address ranges of two arrays meet.
bool overlap(const ArrayView& a, const ArrayView& b);
/// Whether two indices may reach the same element.
bool overlaps_itself(const ArrayView& view);

}  // namespace pippin
