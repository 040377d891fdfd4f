#include "runtime/decisions.h"

#include "base/hash.h"
#include "runtime/views.h"

namespace pippin::runtime {
namespace {

using Role = graph::Port::Role;

const graph::Tensor& suited(graph::Tensor& buffer, const graph::Type& type) {
  if (buffer.view().data == nullptr || buffer.type() != type) buffer = graph::Tensor(type);
  return buffer;
}

}  // namespace

void Decisions::begin(graph::Specialization& specialization) {
  end(specialization);
  specialization.history = 1;
}

void Decisions::end(graph::Specialization& specialization) {
  specialization.decided.clear();
  specialization.carried.clear();
  specialization.history = 0;
}

void Decisions::bind(const CompiledNetwork& segment, Workspace& workspace) {
  const auto point = [this](const std::vector<PortBinding>& ports, std::vector<ArrayView>& views) {
    for (size_t i = 0; i < ports.size(); ++i) {
      if (ports[i].role == Role::carried)
        views[i] = suited(carried_[ports[i].index], ports[i].type).view();
    }
  };
  point(segment.inputs, workspace.inputs);
  point(segment.outputs, workspace.outputs);
}

void Decisions::advance(const CompiledNetwork& segment, const Workspace& workspace,
                        graph::Specialization& specialization) {
  const size_t index = specialization.decided.size();
  outcomes_.resize(std::max(outcomes_.size(), index + 1));
  const graph::Tensor& outcome = suited(outcomes_[index], segment.outputs[0].type);
  copy_array(workspace.outputs[0], outcome.view());
  specialization.decided.push_back(outcome);
  const std::string_view bytes(static_cast<const char*>(outcome.view().data),
                               outcome.size() * graph::kHeldBytes);
  specialization.history = hash_of(specialization.history, hash_bytes(bytes));
  for (const PortBinding& port : segment.outputs) {
    if (port.role == Role::carried) specialization.carried.push_back(port.index);
  }
}

}  // namespace pippin::runtime
