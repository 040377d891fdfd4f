#include "graph/tensor.h"

#include <cmath>

#include "base/buffer.h"

namespace pippin::graph {

Tensor::Tensor(const Type& type) : type_(type) {
  auto buffer = std::make_shared<Buffer>(size() * kHeldBytes);
  data_ = buffer->data();
  owner_ = std::move(buffer);
}

void Tensor::set(int64_t index, double value) const {
  if (holds_integers()) {
    static_cast<int32_t*>(data_)[index] =
        std::isnan(value) ? 0
                          : static_cast<int32_t>(std::clamp<double>(value, INT32_MIN, INT32_MAX));
  } else {
    static_cast<float*>(data_)[index] = static_cast<float>(value);
  }
}

}  // namespace pippin::graph
