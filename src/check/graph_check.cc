#include "check/graph_check.h"

#include <fmt/format.h>

#include <set>
#include <utility>

#include "check/custom_claims.h"
#include "check/device_trial.h"
#include "check/non_finite.h"
#include "check/true_half.h"
#include "custom/trial.h"
#include "gpu/trial.h"
#include "graph/evaluate.h"
#include "pippin/error.h"
#include "runtime/views.h"

namespace pippin::checking {
namespace {

/// The steps that a device has yet to be tried on.
struct Schedule {
  DeviceTrial trial;
  std::vector<Stretch> steps;
  size_t next = 0;
  std::vector<Tensor> inputs;  ///< Of the next step, once the reference has reached it.
};

Finding finding_for(const custom::Custom& op, std::string_view error) {
  // Python's layers get their inputs as arrays that refuse to be written to.
  const bool wrote = error.find("is read-only") != std::string_view::npos;
  return make_finding(
      op.layer.name, "cpu",
      {wrote ? Fault::input_changed : Fault::failure,
       fmt::format("the code of {} {}", op.layer.class_name, wrote ? "changes an input" : "fails"),
       std::string(error)});
}

/// Walks the layers once with the reference loops, keeping only the tensors that are still needed.
class GraphCheck {
 public:
  GraphCheck(const Graph& graph, std::span<const Tensor> inputs, std::span<const Target> targets,
             Report& report)
      : graph_(graph),
        outline_(graph),
        inputs_(inputs),
        report_(report),
        non_finite_(graph, inputs) {
    for (size_t i = 0; i < inputs.size(); ++i) values_[graph.inputs[i].value] = inputs[i];
    if (outline_.has_float16({0, graph.nodes.size()})) true_half_.emplace(outline_, inputs);
    for (const Target& target : targets) schedules_.push_back({{outline_, target}});
  }

  std::vector<Tensor> run() {
    const size_t earlier_findings = report_.findings.size();
    for (Schedule& schedule : schedules_) schedule.steps = schedule.trial.steps();
    for (const Stretch layer : outline_.layers()) run_layer(layer);
    non_finite_.finish(report_);
    if (true_half_) true_half_->finish(report_);
    for (const Schedule& schedule : schedules_) {
      if (report_.findings.size() > earlier_findings) break;
      if (lacks_gpu_code_ && schedule.trial.options().compute_units == ComputeUnits::gpu) continue;
      add(schedule.trial.try_repeat(inputs_));
    }

    std::vector<ValueId> outputs;
    for (const graph::Port& port : graph_.outputs) outputs.push_back(port.value);
    return gather(outputs);
  }

 private:
  void run_layer(Stretch nodes) {
    for (Schedule& schedule : schedules_) {
      if (schedule.next < schedule.steps.size() &&
          schedule.steps[schedule.next].begin == nodes.begin) {
        schedule.inputs = gather(outline_.extract(schedule.steps[schedule.next]).inputs);
      }
    }
    LayerRun layer{outline_.name_of(nodes), nodes, outline_.extract(nodes)};
    layer.inputs = gather(layer.part.inputs);
    for (graph::Node& node : layer.part.graph.nodes) {
      if (node.as<custom::Custom>()) node.op = checked(*node.as<custom::Custom>());
    }
    layer.outputs = graph::evaluate(layer.part.graph, layer.inputs);
    non_finite_.observe(layer);
    if (true_half_) true_half_->observe(layer);

    for (size_t i = 0; i < layer.outputs.size(); ++i)
      values_[layer.part.outputs[i]] = layer.outputs[i];
    for (const ValueId input : layer.part.inputs) {
      if (!outline_.outlives(input, nodes)) values_.erase(input);
    }
    for (Schedule& schedule : schedules_) {
      if (schedule.next == schedule.steps.size() || schedule.steps[schedule.next].end != nodes.end)
        continue;
      const Stretch step = schedule.steps[schedule.next++];
      for (Finding& finding : schedule.trial.try_step(step, std::exchange(schedule.inputs, {}),
                                                      gather(outline_.extract(step).outputs))) {
        add(std::move(finding));
      }
    }
  }

  /// The layer with CPU code that runs the user's between guards, and examines it the first time.
  /// Later layers get zeros for what it leaves unwritten, so that they show no fault of their own.
  std::shared_ptr<const graph::Op> checked(const custom::Custom& op) {
    auto wrapper = std::make_shared<custom::Custom>(op);
    wrapper->code.pointwise = false;
    wrapper->code.cpu = [this, &op, examined = false](CustomLayer::Views inputs,
                                                      CustomLayer::Views outputs,
                                                      const LayerInfo&) mutable {
      std::vector<Tensor> read;
      for (const ArrayView& input : inputs)
        read.emplace_back(graph::Type{input.dtype, input.shape}, input.data, nullptr);
      for (const ArrayView& output : outputs) runtime::fill_array(output, 0);
      try {
        const std::vector<Tensor> made = std::exchange(examined, true)
                                             ? custom::cpu_runner(op)(read, 0).outputs
                                             : examine(op, read);
        for (size_t i = 0; i < made.size(); ++i) copy_array(made[i].view(), outputs[i]);
      } catch (const Cancelled&) {
        throw;
      } catch (const std::exception& error) {
        if (failed_.insert(&op).second) add(finding_for(op, error.what()));
      }
    };
    return wrapper;
  }

  std::vector<Tensor> examine(const custom::Custom& op, std::span<const Tensor> inputs) {
    const custom::TrialRunner on_cpu = custom::cpu_runner(op);
    std::optional<Finding> finding = custom::find_fault(op, on_cpu, "cpu", inputs, {});
    std::vector<Tensor> outputs = on_cpu(inputs, 0).outputs;
    if (!finding) finding = find_false_claim(op, inputs, outputs);
    const bool sound = !finding;
    add(std::move(finding));
    for (const Schedule& schedule : schedules_) {
      if (sound && schedule.trial.options().compute_units == ComputeUnits::gpu)
        examine_on_gpu(op, inputs, outputs, schedule.trial);
    }
    return outputs;
  }

  void examine_on_gpu(const custom::Custom& op, std::span<const Tensor> inputs,
                      std::span<const Tensor> expected, const DeviceTrial& device) {
    if (op.code.gpu_body.empty() && !op.code.gpu) {
      lacks_gpu_code_ = true;
      report_.notes.push_back(fmt::format("not tried on {}: layer '{}', since {} has no GPU code",
                                          device.name(), op.layer.name, op.layer.class_name));
      return;
    }
    std::vector<graph::Type> types;
    for (const Tensor& input : inputs) types.push_back(input.type());
    try {
      const custom::TrialRunner run = gpu::trial_runner(op, types, device.options());
      std::optional<Finding> finding = custom::find_fault(op, run, device.name(), inputs, expected);
      if (!finding)
        finding = custom::find_disagreement(op, run, device.name(),
                                            std::span(types).first(op.data_inputs),
                                            inputs.subspan(op.data_inputs));
      add(std::move(finding));
    } catch (const Error& error) {
      add(make_finding(
          op.layer.name, device.name(),
          {Fault::failure, fmt::format("the GPU code of {} fails", op.layer.class_name),
           error.what()}));
    }
  }

  std::vector<Tensor> gather(std::span<const ValueId> ids) const {
    std::vector<Tensor> tensors;
    for (const ValueId id : ids) {
      const auto& constant = graph_.values[id].constant;
      tensors.push_back(constant ? constant->read() : values_.at(id));
    }
    return tensors;
  }

  void add(std::optional<Finding> finding) {
    if (finding) report_.findings.push_back(std::move(*finding));
  }

  const Graph& graph_;
  Outline outline_;
  std::span<const Tensor> inputs_;
  Report& report_;
  std::map<ValueId, Tensor> values_;
  NonFiniteWatch non_finite_;
  std::optional<TrueHalfRun> true_half_;
  std::vector<Schedule> schedules_;
  std::set<const custom::Custom*> failed_;
  bool lacks_gpu_code_ = false;
};

}  // namespace

std::vector<Tensor> check_graph(const Graph& graph, std::span<const Tensor> inputs,
                                std::span<const Target> targets, Report& report) {
  return GraphCheck(graph, inputs, targets, report).run();
}

}  // namespace pippin::checking
