#pragma once

#include <cstdint>

namespace pippin::ops {

/// How a kernel slides along one axis of a picture. Output `o` and tap `k` meet the input at
/// `o * stride + k * dilation - pad_begin`; in a transposed convolution, input and output swap
/// roles.
struct Window {
  int64_t size = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad_begin = 0;  ///< Negative only when transposed, where it adds outputs.
  int64_t pad_end = 0;

  int64_t span() const { return (size - 1) * dilation + 1; }
};

}  // namespace pippin::ops
