#include "plan/segments.h"

#include <map>

#include "graph/extract.h"

namespace pippin::plan {
namespace {

using graph::ValueId;

class JoinedExecutor final : public Executor {
 public:
  explicit JoinedExecutor(const Segments& parts)
      : segments_(parts.segments), between_(parts.between.begin(), parts.between.end()) {
    for (const Segment& segment : segments_) {
      executors_.push_back(segment.program->make_executor());
      views_.emplace_back(segment.inputs.size() + segment.outputs.size());
    }
  }

  void run(std::span<const ArrayView> inputs, std::span<const ArrayView> outputs,
           const RunControl& control) override {
    const auto view_of = [&](size_t tensor) {
      if (tensor < inputs.size()) return inputs[tensor];
      tensor -= inputs.size();
      return tensor < outputs.size() ? outputs[tensor] : between_[tensor - outputs.size()].view();
    };
    progress_ = control.progress;
    RunControl part = control;
    if (progress_ != nullptr) part.progress = &report_;
    size_t steps = 0;
    for (current_ = 0; current_ < segments_.size(); ++current_) {
      const Segment& segment = segments_[current_];
      const std::span views(views_[current_]);
      std::ranges::transform(segment.outputs,
                             std::ranges::transform(segment.inputs, views.begin(), view_of).out,
                             view_of);
      if (!control.step_seconds.empty()) {
        part.step_seconds = control.step_seconds.subspan(steps, segment.plan.steps.size());
      }
      steps += segment.plan.steps.size();
      executors_[current_]->run(views.first(segment.inputs.size()),
                                views.last(segment.outputs.size()), part);
    }
  }

 private:
  const std::vector<Segment>& segments_;
  std::vector<graph::Tensor> between_;
  std::vector<std::unique_ptr<Executor>> executors_;
  std::vector<std::vector<ArrayView>> views_;  // By segment: its inputs, then its outputs.
  size_t current_ = 0;
  const std::function<void(double)>* progress_ = nullptr;
  std::function<void(double)> report_ = [this](double share) {
    (*progress_)((static_cast<double>(current_) + share) / static_cast<double>(segments_.size()));
  };
};

class JoinedProgram final : public Program {
 public:
  explicit JoinedProgram(Segments parts) : parts_(std::move(parts)) {
    if (parts_.segments.size() == 1) {
      plan_ = parts_.segments[0].plan;
      return;
    }
    plan_.peak_bytes = plan_.arena_bytes = parts_.between_bytes();
    for (const Segment& segment : parts_.segments) {
      const Plan& plan = segment.plan;
      plan_.steps.insert(plan_.steps.end(), plan.steps.begin(), plan.steps.end());
      for (const std::string& note : plan.notes) {
        if (std::ranges::count(plan_.notes, note) == 0) plan_.notes.push_back(note);
      }
      plan_.peak_bytes += plan.peak_bytes;
      plan_.weight_bytes += plan.weight_bytes;
      plan_.arena_bytes += plan.arena_bytes;
      plan_.gpu_bytes += plan.gpu_bytes;
      plan_.threads = std::max(plan_.threads, plan.threads);
      if (!plan.gpu.empty()) plan_.gpu = plan.gpu;
    }
  }

  const Plan& plan() const override { return plan_; }
  std::unique_ptr<Executor> make_executor() const override {
    if (parts_.segments.size() == 1) return parts_.segments[0].program->make_executor();
    return std::make_unique<JoinedExecutor>(parts_);
  }

 private:
  Segments parts_;
  Plan plan_;
};

}  // namespace

int64_t Segments::between_bytes() const {
  int64_t bytes = 0;
  for (const graph::Type& type : between) bytes += type.shape.elements() * graph::kHeldBytes;
  return bytes;
}

Segments cut(const graph::Graph& graph, std::span<const Device> devices, Device fallback) {
  Segments result;
  std::vector<Segment>& segments = result.segments;
  if (std::ranges::adjacent_find(devices, std::not_equal_to()) == devices.end()) {
    segments.push_back({devices.empty() ? fallback : devices[0], 0, devices.size(), graph});
    return result;
  }

  std::map<ValueId, size_t> makers;
  std::set<ValueId> crossing;
  for (size_t i = 0; i < devices.size(); ++i) {
    if (i == 0 || devices[i] != devices[i - 1]) segments.push_back({devices[i], i});
    segments.back().end = i + 1;
    for (const ValueId value : graph.nodes[i].outputs) makers[value] = segments.size() - 1;
    for (const ValueId value : graph.nodes[i].inputs) {
      if (makers.contains(value) && makers[value] + 1 < segments.size()) crossing.insert(value);
    }
  }
  std::map<ValueId, size_t> tensors;
  for (size_t i = 0; i < graph.inputs.size(); ++i) tensors[graph.inputs[i].value] = i;
  std::vector<std::vector<ValueId>> made(segments.size());
  for (size_t i = 0; i < graph.outputs.size(); ++i) {
    const ValueId value = graph.outputs[i].value;
    const size_t maker = makers.contains(value) ? makers[value] : 0;
    made[maker].push_back(value);
    segments[maker].outputs.push_back(graph.inputs.size() + i);
  }
  for (const ValueId value : crossing) {
    tensors[value] = graph.inputs.size() + graph.outputs.size() + result.between.size();
    result.between.push_back(graph.type(value));
    made[makers[value]].push_back(value);
    segments[makers[value]].outputs.push_back(tensors[value]);
  }

  std::set<ValueId> given;
  for (size_t i = 0; i < segments.size(); ++i) {
    Segment& segment = segments[i];
    graph::Part part = graph::extract(graph, made[i], given);
    segment.graph = std::move(part.graph);
    for (const ValueId value : part.inputs) segment.inputs.push_back(tensors.at(value));
    for (size_t port = 0; port < made[i].size(); ++port) {
      const size_t output = segment.outputs[port] - graph.inputs.size();
      if (output < graph.outputs.size()) {
        segment.graph.outputs[port].name = graph.outputs[output].name;
        segment.graph.outputs[port].picture = graph.outputs[output].picture;
      } else {
        given.insert(made[i][port]);
      }
    }
  }
  return result;
}

std::unique_ptr<Program> join(Segments segments) {
  for (Segment& segment : segments.segments) segment.graph = {};
  return std::make_unique<JoinedProgram>(std::move(segments));
}

}  // namespace pippin::plan
