#include "runtime/runner.h"

#include <chrono>

#include "base/fail.h"
#include "runtime/checks.h"
#include "runtime/columns.h"
#include "runtime/views.h"

namespace pippin::runtime {

void report_progress(const PredictOptions& options, double share) {
  if (options.progress && !options.progress(share)) throw Cancelled("the prediction was cancelled");
}

Runner::Runner(LoadedModel& model, bool owns_workspaces)
    : model_(model),
      owns_workspaces_(owns_workspaces),
      features_(model.features().size()),
      intermediates_(features_.size()),
      report_([this](double share) {
        report_progress(*options_, (double(stage_) + share) / double(networks_.size()));
      }) {
  for (const WiredStage& wired : model.stages()) {
    networks_.push_back(
        wired.network() == nullptr
            ? nullptr
            : std::make_unique<NetworkRunner>(model, wired, owns_workspaces ? this : nullptr));
  }
  for (size_t i = 0; i < features_.size(); ++i) {
    targets_.push_back({model.features()[i], &intermediates_[i]});
    features_[i] = &intermediates_[i];
  }
}

Runner::~Runner() {
  if (owns_workspaces_) model_.plans().release(this);
}

void Runner::predict(const Features& inputs, Features& outputs, const PredictOptions& options) {
  require<InputError>(&inputs != &outputs, "the inputs and the outputs must be two maps");
  take_inputs(inputs);
  for (const auto& [name, buffer] : outputs) {
    index_of(model_.description().outputs, name, "output");
    check_memory(name, buffer);
  }
  check_no_overlap(inputs, outputs);

  for (const int number : model_.output_features()) targets_[number].is_callers = true;
  try {
    take_outputs(outputs);
    run_stages(options);
  } catch (...) {
    for (const int number : model_.output_features()) {
      if (!targets_[number].is_callers) outputs.erase(targets_[number].description->name);
    }
    throw;
  }
}

void Runner::take_inputs(const Features& inputs) {
  const std::vector<FeatureDescription>& declared = model_.description().inputs;
  size_t given = 0;
  const FeatureDescription* missing = nullptr;
  for (size_t i = 0; i < declared.size(); ++i) {
    const auto found = inputs.find(declared[i].name);
    features_[i] = found == inputs.end() ? nullptr : &found->second;
    if (features_[i] != nullptr) {
      check_memory(found->first, found->second);
      ++given;
    } else if (!declared[i].optional && missing == nullptr) {
      missing = &declared[i];
    }
  }
  // A misspelt name explains a missing input, so it is the one to report.
  if (given < inputs.size()) {
    for (const auto& input : inputs) index_of(declared, input.first, "input");
  }
  if (missing != nullptr) refuse_missing(*missing);
}

void Runner::take_outputs(Features& outputs) {
  const size_t input_count = model_.description().inputs.size();
  for (const size_t number : model_.output_features()) {
    Target& target = targets_[number];
    const FeatureDescription& output = *target.description;
    const auto [entry, added] = outputs.try_emplace(output.name);
    target.feature = &entry->second;
    target.is_callers = !added;
    const bool is_buffer = entry->second.index() <= static_cast<size_t>(FeatureKind::image);
    require<InputError>(added || !is_buffer || output.kind <= FeatureKind::image,
                        "output '{}' is no array or picture, so it takes no buffer", output.name);
    if (number >= input_count) {
      features_[number] = target.feature;
    } else {
      if (features_[number] == nullptr) refuse_missing(output);
      deliver(*features_[number], target);
    }
  }
}

void Runner::run_stages(const PredictOptions& options) {
  std::unique_lock<StateBuffers> state;
  if (options.state != nullptr) state = std::unique_lock(options.state->buffers());
  if (options.step_seconds != nullptr) options.step_seconds->clear();
  options_ = &options;
  for (stage_ = 0; stage_ < networks_.size(); ++stage_) {
    if (options.progress) report_(0);
    const WiredStage& wired = model_.stages()[stage_];
    if (networks_[stage_]) {
      networks_[stage_]->run(
          {features_,
           std::span(targets_).subspan(wired.first_output, wired.stage->outputs.size()),
           state.mutex(),
           {.progress = options.progress ? &report_ : nullptr, .stream = options.stream},
           options.step_seconds});
    } else if (options.step_seconds == nullptr) {
      run_procedure(wired);
    } else {
      const auto start = std::chrono::steady_clock::now();
      run_procedure(wired);
      const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
      options.step_seconds->push_back(taken.count());
    }
  }
}

void Runner::run_procedure(const WiredStage& wired) {
  std::vector<Column> columns;
  std::vector<const Column*> inputs;
  columns.reserve(wired.inputs.size());
  inputs.reserve(wired.inputs.size());
  for (const int source : wired.inputs) {
    const bool absent = source == kAbsent || features_[source] == nullptr;
    inputs.push_back(absent ? nullptr : &columns.emplace_back(column_of(*features_[source])));
  }
  std::vector<Column> outputs(wired.stage->outputs.size());
  run_on_columns(*wired.stage, wired.procedure(), 1, inputs, outputs);
  for (size_t i = 0; i < outputs.size(); ++i) {
    deliver(row_of(outputs[i], 0), targets_[wired.first_output + i]);
  }
}

// Arrays and pictures are copied, since they may lie in an input.
void Runner::deliver(Feature value, const Target& target) const {
  const OutputPool& pool = model_.output_pool();
  const FeatureDescription& output = *target.description;
  if (const auto* image = std::get_if<Image>(&value); image && output.kind == FeatureKind::image) {
    const ArrayView planes = planes_of(*image, output.color);
    copy_array(planes, pool.prepare(target, planes.shape));
  } else if (const std::optional<ArrayView> numbers = numbers_of(value);
             numbers && output.kind <= FeatureKind::real) {
    const bool as_vector = output.kind == FeatureKind::array && numbers->shape.rank() == 0;
    const ArrayView view =
        as_vector ? ArrayView{numbers->data, numbers->dtype, {1}, {1}} : *numbers;
    copy_array(view, pool.prepare(target, view.shape));
  } else {
    *target.feature = std::move(value);
  }
}

}  // namespace pippin::runtime
