// Predictions of many items at once.

#include "base/arithmetic.h"
#include "base/fail.h"
#include "base/threads.h"
#include "runtime/checks.h"
#include "runtime/columns.h"
#include "runtime/runner.h"

namespace pippin {
namespace {

using runtime::LoadedModel;

// Few enough for a chunk's features to stay in cache from stage to stage.
constexpr int64_t kChunkRows = 1024;

// Runs `work`, and puts "row 3" or the like before the message of an `InputError`.
void naming_item(std::string_view noun, int64_t index, FunctionRef<void()> work) {
  try {
    work();
  } catch (const FeatureNameError& error) {
    fail<FeatureNameError>("{} {}: {}", noun, index, error.what());
  } catch (const InputError& error) {
    fail<InputError>("{} {}: {}", noun, index, error.what());
  }
}

// Spreads items over the cores while there are enough of them and the budget has room; the last few
// each get all the cores instead. A state makes each item depend on the one before.
void for_each_item(LoadedModel& model, int64_t count, const PredictOptions& options,
                   FunctionRef<void(int64_t item, const PredictOptions& options)> predict) {
  const int threads = model.threads();
  const bool spread = options.state == nullptr && model.plans().has_room_for(threads);
  const int64_t together = spread ? count - count % threads : 0;
  std::atomic<int64_t> done{0};
  const auto run = [&](int64_t item, bool on_calling_thread) {
    PredictOptions one{.state = options.state, .stream = options.stream};
    if (on_calling_thread && options.progress) {
      one.progress = [&](double) { return options.progress(double(done) / double(count)); };
    }
    predict(item, one);
    ++done;
  };
  parallel_for(together, threads, [&](int64_t item, int slot) { run(item, slot == 0); });
  for (int64_t item = together; item < count; ++item) run(item, true);
}

// The columns of the model's inputs, null for an absent optional one, and their length.
std::pair<std::vector<const Column*>, int64_t> input_columns(const ModelDescription& model,
                                                             const Table& table) {
  std::vector<const Column*> columns;
  const FeatureDescription* first = nullptr;
  int64_t rows = 0;
  for (const FeatureDescription& input : model.inputs) {
    const auto found = table.find(input.name);
    if (found == table.end() && !input.optional) runtime::refuse_missing(input);
    columns.push_back(found == table.end() ? nullptr : &found->second);
    if (found == table.end()) continue;
    if (const auto* array = std::get_if<Array>(&found->second)) {
      runtime::check_memory(input.name, *array);
    } else if (const auto* list = std::get_if<std::vector<Feature>>(&found->second)) {
      for (const Feature& feature : *list) runtime::check_memory(input.name, feature);
    }
    if (first == nullptr) {
      first = &input;
      rows = row_count(found->second);
    }
    require<InputError>(row_count(found->second) == rows,
                        "column '{}' has {} rows, but '{}' has {}", input.name,
                        row_count(found->second), first->name, rows);
  }
  return {columns, rows};
}

// Takes some rows through a model without networks, a column at a time.
std::vector<Column> predict_columns(LoadedModel& model, std::span<const Column* const> table,
                                    int64_t first, int64_t rows) {
  std::vector<Column> columns(model.features().size());
  for (size_t i = 0; i < table.size(); ++i) {
    if (table[i] != nullptr) columns[i] = runtime::rows_of(*table[i], first, rows);
  }
  const auto is_absent = [&](int source) {
    return source == runtime::kAbsent || (source < std::ssize(table) && table[source] == nullptr);
  };
  for (const runtime::WiredStage& wired : model.stages()) {
    std::vector<const Column*> inputs;
    for (const int source : wired.inputs)
      inputs.push_back(is_absent(source) ? nullptr : &columns[source]);
    runtime::run_on_columns(
        *wired.stage, wired.procedure(), rows, inputs,
        std::span(columns).subspan(wired.first_output, wired.stage->outputs.size()));
  }
  std::vector<Column> outputs;
  for (const int number : model.output_features()) {
    if (is_absent(number)) runtime::refuse_missing(*model.features()[number]);
    outputs.push_back(std::move(columns[number]));
  }
  return outputs;
}

std::vector<Column> predict_row(LoadedModel& model, std::span<const Column* const> table,
                                int64_t row, const PredictOptions& options) {
  Features inputs;
  for (size_t i = 0; i < table.size(); ++i) {
    if (table[i] != nullptr)
      inputs.emplace(model.description().inputs[i].name, row_of(*table[i], row));
  }
  Features outputs;
  naming_item("row", row, [&] {
    model.with_runner([&](runtime::Runner& runner) { runner.predict(inputs, outputs, options); });
  });
  std::vector<Column> columns;
  for (const FeatureDescription& output : model.description().outputs) {
    const Feature& feature = outputs.at(output.name);
    if (const auto* dictionary = std::get_if<Dictionary>(&feature)) {
      const Array values = Array::empty(DType::float64, {1, std::ssize(dictionary->values)});
      std::ranges::copy(dictionary->values, values.as<double>());
      columns.emplace_back(DictionaryColumn{dictionary->keys, values});
    } else {
      const Column column = runtime::column_of(feature);
      columns.push_back(runtime::concatenate({&column, 1}, nullptr));
    }
  }
  return columns;
}

Column without_rows(const FeatureDescription& output) {
  if (output.kind == FeatureKind::int64) return Array::empty(DType::int64, {0});
  if (output.kind == FeatureKind::real) return Array::empty(DType::float64, {0});
  if (output.kind == FeatureKind::string) return std::vector<std::string>{};
  return std::vector<Feature>{};
}

}  // namespace

std::vector<Features> Model::predict_batch(std::span<const Features> inputs,
                                           const PredictOptions& options) const {
  std::vector<Features> outputs(inputs.size());
  for_each_item(*model_, std::ssize(inputs), options, [&](int64_t item, const PredictOptions& one) {
    naming_item("item", item, [&] { outputs[item] = predict(inputs[item], {}, one); });
  });
  return outputs;
}

Table Model::predict_table(const Table& inputs, const PredictOptions& options) const {
  const auto found = input_columns(description(), inputs);
  const std::vector<const Column*>& columns = found.first;
  const int64_t rows = found.second;
  const bool by_column = std::ranges::none_of(model_->stages(), &runtime::WiredStage::network);
  const int64_t threads = model_->threads();
  // A whole number of chunks per thread keeps them all busy to the end.
  const int64_t chunks =
      by_column ? std::min(round_up(ceil_div(rows, kChunkRows), threads), ceil_div(rows, 16))
                : rows;

  std::vector<std::vector<Column>> results(chunks);
  for_each_item(*model_, chunks, options, [&](int64_t chunk, const PredictOptions& one) {
    if (!by_column) {
      results[chunk] = predict_row(*model_, columns, chunk, one);
      return;
    }
    runtime::report_progress(one, 0);
    const int64_t first = rows * chunk / chunks;
    const int64_t end = rows * (chunk + 1) / chunks;
    try {
      results[chunk] = predict_columns(*model_, columns, first, end - first);
    } catch (const InputError&) {
      // Again row by row, which names the one at fault.
      for (int64_t row = first; row < end; ++row) predict_row(*model_, columns, row, one);
      throw;
    }
  });

  Table table;
  for (size_t i = 0; i < description().outputs.size(); ++i) {
    const FeatureDescription& output = description().outputs[i];
    std::vector<Column> parts;
    parts.reserve(chunks);
    for (std::vector<Column>& result : results) parts.push_back(std::move(result[i]));
    table[output.name] = rows == 0 ? without_rows(output) : runtime::concatenate(parts, &output);
  }
  return table;
}

}  // namespace pippin
