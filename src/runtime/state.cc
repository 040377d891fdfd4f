#include "runtime/state.h"

#include "base/fail.h"
#include "graph/type.h"
#include "runtime/checks.h"
#include "runtime/views.h"

namespace pippin {
namespace runtime {

StateBuffers::StateBuffers(std::vector<FeatureDescription> states)
    : descriptions(std::move(states)) {
  for (const FeatureDescription& state : descriptions) {
    if (!state.shape) fail("state '{}' has no shape", state.name);
    tensors.emplace_back(Array::empty(graph::held_as(state.dtype), *state.shape));
    fill_array(tensors.back().host(), 0);
  }
}

void StateBuffers::lock() {
  require<InputError>(!busy.exchange(true, std::memory_order_acquire),
                      "the state is in use by another call; give each thread its own");
}

}  // namespace runtime

State::State(std::shared_ptr<runtime::StateBuffers> buffers) : buffers_(std::move(buffers)) {}

Array State::read(std::string_view name) const {
  const std::lock_guard lock(*buffers_);
  const auto& held = buffers_->tensors[runtime::index_of(buffers_->descriptions, name, "state")];
  Array copy = Array::empty(DType::float32, held.shape());
  held.read(copy);
  return copy;
}

void State::write(std::string_view name, const ArrayView& values) {
  const std::lock_guard lock(*buffers_);
  auto& held = buffers_->tensors[runtime::index_of(buffers_->descriptions, name, "state")];
  runtime::check_memory(name, Array{values, nullptr});
  require<InputError>(values.shape == held.shape(), "state '{}': expected the shape {}, got {}",
                      name, held.shape(), values.shape);
  held.write(values);
}

}  // namespace pippin
