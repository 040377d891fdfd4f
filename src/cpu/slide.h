#pragma once

#include "base/function_ref.h"
#include "cpu/kernel.h"
#include "cpu/simd/slide.h"

// What the kernels that slide a window along each line share.
namespace pippin::cpu {

/// Completes `row` for each line of the box, and has `make(picture, y, first tap)` slide it.
void slide_lines(const Call& call, const std::array<ops::Window, 2>& window, simd::Slide& row,
                 FunctionRef<void(int64_t, int64_t, int64_t)> make);

/// So many pixels of fewer channels than lanes fill whole vectors.
int64_t pixels_to_join(int64_t channels);

/// Where the window is inside the row, runs of `joined` pixels are taken as single pixels with more
/// channels. The weights and the bias must repeat that often.
void slide_joined(simd::Slide row, int64_t joined);

double slide_cycles(const Box& box, int64_t taps, bool joins);

}  // namespace pippin::cpu
