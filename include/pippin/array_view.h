#pragma once

#include "pippin/dtype.h"
#include "pippin/shape.h"

namespace pippin {

enum class Device : uint8_t { cpu, gpu };

/// A window on someone else's elements.
struct ArrayView {
  void* data = nullptr;  ///< The element at index zero.
  DType dtype = DType::float32;
  Shape shape;
  Shape strides;  ///< In elements; may be negative, and zero for an input.
  Device device = Device::cpu;
};

}  // namespace pippin
