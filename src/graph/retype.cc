#include "graph/retype.h"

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

}  // namespace pippin::graph
