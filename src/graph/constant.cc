#include "graph/constant.h"

#include "base/hash.h"

namespace pippin::graph {
namespace {

uint64_t content_key(const Tensor& tensor) {
  const auto size = static_cast<size_t>(tensor.size() * kHeldBytes);
  uint64_t key = hash_bytes({static_cast<const char*>(tensor.view().data), size});
  for (const int64_t extent : tensor.shape()) key = hash_of(key, extent);
  return hash_of(key, tensor.type().dtype);
}

}  // namespace

Constant::Constant(const Tensor& tensor)
    : Constant(tensor.type(), content_key(tensor), [tensor] { return tensor; }) {}

}  // namespace pippin::graph
