#include "runtime/decisions.h"

#include "base/fail.h"
#include "base/hash.h"
#include "runtime/views.h"

namespace pippin::runtime {
namespace {

using Role = graph::Port::Role;

constexpr int64_t kMaxTurns = 1'000'000;

const graph::Tensor& suited(graph::Tensor& buffer, const graph::Type& type) {
  if (buffer.view().data == nullptr || buffer.type() != type) buffer = graph::Tensor(type);
  return buffer;
}

size_t first_variable(const CompiledNetwork& segment) {
  return segment.outputs.size() - (segment.turn ? segment.turn->variables : 0);
}

}  // namespace

void Decisions::begin(graph::Specialization& specialization) {
  end(specialization);
  specialization.history = 1;
  turns_ = 0;
}

void Decisions::end(graph::Specialization& specialization) {
  specialization.decided.clear();
  specialization.carried.clear();
  specialization.history = 0;
}

void Decisions::bind(const CompiledNetwork& segment, Workspace& workspace) {
  const auto point = [](const PortBinding& port, auto& buffers, ArrayView& view) {
    if (port.role == Role::carried) view = suited(buffers[port.index], port.type).view();
  };
  for (size_t i = 0; i < segment.inputs.size(); ++i)
    point(segment.inputs[i], carried_, workspace.inputs[i]);
  for (size_t i = 0; i < segment.outputs.size(); ++i)
    point(segment.outputs[i], i < first_variable(segment) ? carried_ : next_, workspace.outputs[i]);
}

void Decisions::advance(const CompiledNetwork& segment, const Workspace& workspace,
                        graph::Specialization& specialization) {
  std::vector<graph::ValueId>& carried = specialization.carried;
  const size_t index = segment.turn ? segment.turn->head : specialization.decided.size();
  marks_.resize(std::max(marks_.size(), index + 1));
  Mark& mark = marks_[index];
  if (index == specialization.decided.size()) {
    for (size_t i = 1; i < first_variable(segment); ++i)
      carried.push_back(segment.outputs[i].index);
    mark.history = specialization.history;
    mark.carried = carried.size();
  } else {
    require<UnsupportedError>(++turns_ < kMaxTurns, "a loop has not ended after {} turns",
                              kMaxTurns);
    specialization.decided.resize(index);
    carried.resize(mark.carried);
  }
  for (const PortBinding& port : std::span(segment.outputs).subspan(first_variable(segment))) {
    std::swap(carried_[port.index], next_[port.index]);
    carried.push_back(port.index);
  }
  const graph::Tensor& outcome = suited(mark.outcome, segment.outputs[0].type);
  copy_array(workspace.outputs[0], outcome.view());
  specialization.decided.push_back(outcome);
  const std::string_view bytes(static_cast<const char*>(outcome.view().data),
                               outcome.size() * graph::kHeldBytes);
  specialization.history = hash_of(mark.history, hash_bytes(bytes));
}

}  // namespace pippin::runtime
