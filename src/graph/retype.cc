#include "graph/retype.h"

#include <cstring>

#include "base/hash.h"

namespace pippin::graph {

Constant retyped(const Constant& constant, const Type& type) {
  const auto read = [type, constant] {
    const auto held = std::make_shared<Tensor>(constant.read());
    return Tensor(type, held->view().data, held);
  };
  return {type, hash_of(constant.key(), hash_bytes(type.shape.to_string()), type.dtype), read,
          constant.coded()};
}

void Retype::reference(std::span<const Tensor> inputs, std::span<const Tensor> outputs) const {
  std::memcpy(outputs[0].view().data, inputs[0].view().data, inputs[0].size() * kHeldBytes);
}

}  // namespace pippin::graph
