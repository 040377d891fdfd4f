#pragma once

#include "pippin/feature.h"

namespace pippin {
namespace runtime {
struct StateBuffers;
}  // namespace runtime

/// What a stateful model remembers between predictions, which update it in place. It starts as
/// zeros, and serves one call at a time. Copies share it.
class PIPPIN_API State {
 public:
  explicit State(std::shared_ptr<runtime::StateBuffers> buffers);

  /// A float32 copy of one of the model's states.
  Array read(std::string_view name) const;
  void write(std::string_view name, const ArrayView& values);

  runtime::StateBuffers& buffers() const { return *buffers_; }

 private:
  std::shared_ptr<runtime::StateBuffers> buffers_;
};

}  // namespace pippin
