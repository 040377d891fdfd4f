#include <filesystem>

#include "run.h"
#include "tables/writer.h"
#include "terminal.h"

namespace pippin::cli {
namespace {

namespace fs = std::filesystem;

/// Finds the row that a batch failed on, which only the file's reader can number.
[[noreturn]] void blame_row(const Model& model, const Batch& batch, const std::string& path) {
  for (int64_t row = 0; row < std::ssize(batch.row_numbers); ++row) {
    Features inputs;
    for (const auto& [name, column] : batch.table) inputs[name] = row_of(column, row);
    try {
      predict(model, inputs);
    } catch (const InputError& error) {
      refuse("{}, row {}: {}", path, batch.row_numbers[row], error.what());
    }
  }
  throw;
}

}  // namespace

int run_table(const Model& model, const Arguments& arguments, const std::string& path,
              const Features& shared) {
  const ModelDescription& description = model.description();
  const Named output = sole_output(arguments, description).value_or(Named{"", kStandardOutput});
  if (!extension_of(output.value).empty() && !is_table_name(output.value)) {
    refuse(
        "can't write the results for a table to {}: the formats are .csv, .tsv, .jsonl and .json",
        output.value);
  }
  std::error_code absent;
  if (fs::equivalent(path, output.value, absent))
    refuse("the results would replace the table {}", path);
  const InputFile source(path);
  OutputFile file(output.value);
  const std::vector<std::string> names = output_names(description, output);
  TableWriter writer(file, names);
  ProgressBar bar;

  std::vector<FeatureDescription> columns = description.inputs;
  std::erase_if(columns, [&](const auto& input) { return shared.contains(input.name); });
  Batcher rows(columns, [&](Batch& batch) {
    for (const auto& [name, value] : shared)
      batch.table[name] = std::vector(batch.row_numbers.size(), value);
    Table results;
    try {
      results = model.predict_table(batch.table);
    } catch (const InputError&) {
      blame_row(model, batch, path);
    }
    std::vector<Feature> values(names.size());
    for (int64_t row = 0; row < std::ssize(batch.row_numbers); ++row) {
      for (size_t i = 0; i < names.size(); ++i) values[i] = row_of(results.at(names[i]), row);
      writer.add(values);
    }
    if (!arguments.outputs.empty() && source.size() > 0) {
      bar.show(static_cast<double>(std::ftell(source.get())) / static_cast<double>(source.size()));
    }
  });
  is_json_name(path) ? read_json_rows(source, rows) : read_csv(source, arguments.tables, rows);
  rows.flush();
  writer.finish();
  file.commit();
  return 0;
}

}  // namespace pippin::cli
