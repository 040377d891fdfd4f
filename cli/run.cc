#include <filesystem>
#include <list>

#include "feature_files.h"
#include "files/json.h"
#include "files/picture.h"
#include "pippin/check.h"
#include "pippin/text.h"
#include "tables/writer.h"
#include "terminal.h"

namespace pippin::cli {
namespace {

namespace fs = std::filesystem;

/// One prediction, with a new state if the model has any.
Features predict(const Model& model, const Features& inputs, PredictOptions options = {}) {
  if (model.description().states.empty()) return model.predict(inputs, {}, options);
  State state = model.make_state();
  options.state = &state;
  return model.predict(inputs, {}, options);
}

std::vector<std::string> output_names(const ModelDescription& model, const Named& output) {
  if (!output.name.empty()) return {output.name};
  std::vector<std::string> names;
  for (const FeatureDescription& feature : model.outputs) names.push_back(feature.name);
  return names;
}

std::vector<Feature> values_of(const Features& outputs, const std::vector<std::string>& names) {
  std::vector<Feature> values;
  for (const std::string& name : names) values.push_back(outputs.at(name));
  return values;
}

/// The `-o` of a run over many rows or pictures.
std::optional<Named> sole_output(const Arguments& arguments, const ModelDescription& model) {
  if (arguments.outputs.size() > 1)
    refuse("a table or a folder takes one -o, not {}", arguments.outputs.size());
  if (arguments.outputs.empty()) return std::nullopt;
  return split_name(arguments.outputs.front(), model.outputs);
}

// One prediction

/// Where one `-o` goes. It is opened before the prediction, so that a bad path costs no time.
struct Destination {
  Destination(const Named& argument, const ModelDescription& model)
      : output(argument), file(argument.value) {
    const std::string extension = extension_of(output.value);
    if (is_table_name(output.value)) return;
    if (!extension.empty() && extension != ".npy" && !is_picture_name(output.value)) {
      refuse("can't write {}: the formats are .npy, .png, .jpg, .json, .jsonl, .csv and .tsv",
             output.value);
    }
    if (output.name.empty()) output.name = feature_for(output, model.outputs).name;
  }

  void write(const Features& results, const ModelDescription& model,
             const PictureOptions& options) {
    if (extension_of(output.value) == ".json" && output.name.empty()) {
      std::string text;
      append_json(results, text);
      file.write(text + '\n');
    } else if (extension_of(output.value) != ".json" && is_table_name(output.value)) {
      const std::vector<std::string> names = output_names(model, output);
      TableWriter(file, names).add(values_of(results, names));
    } else {
      write_feature(results.at(output.name), output.name, file, options);
    }
    file.finish();
  }

  Named output;
  OutputFile file;
};

int run_once(const Model& model, const Arguments& arguments) {
  const ModelDescription& description = model.description();
  std::list<Destination> destinations;
  std::vector<std::string> inner_names;
  for (const std::string& text : arguments.outputs) {
    const Named output = split_name(text, description.outputs, true);
    for (const Destination& earlier : destinations) {
      if (fs::weakly_canonical(earlier.output.value) == fs::weakly_canonical(output.value))
        refuse("two outputs go to {}", output.value);
    }
    destinations.emplace_back(output, description);
    if (!output.name.empty() &&
        std::ranges::count(description.outputs, output.name, &FeatureDescription::name) == 0) {
      inner_names.push_back(output.name);
    }
  }

  Features results;
  {
    const Features inputs = read_features(arguments.inputs, description.inputs, arguments.pictures);
    if (!inner_names.empty()) results = model.fetch(inputs, inner_names);
    ProgressBar bar;
    PredictOptions options;
    if (bar.enabled()) options.progress = [&](double share) { return bar.show(share), true; };
    results.merge(predict(model, inputs, options));
  }
  for (Destination& destination : destinations)
    destination.write(results, description, arguments.pictures);
  for (Destination& destination : destinations) destination.file.commit();

  if (arguments.json) {
    std::string text;
    append_json(results, text);
    fmt::print("{}\n", text);
  } else if (destinations.empty() || !description.label_output.empty()) {
    const bool to_standard_output = std::ranges::any_of(
        destinations, [](auto& to) { return to.output.value == "/dev/stdout"; });
    if (!to_standard_output) fmt::print("{}", summarize(results, description, arguments.top));
  }
  return 0;
}

// A table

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

int run_table(const Model& model, const Arguments& arguments, const std::string& path,
              const Features& shared) {
  const ModelDescription& description = model.description();
  const Named output = sole_output(arguments, description).value_or(Named{"", "/dev/stdout"});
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

// A folder of pictures

std::vector<fs::path> pictures_in(const std::string& folder) {
  std::vector<fs::path> pictures;
  int others = 0;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    if (entry.path().filename().string().starts_with('.')) continue;
    if (is_picture_name(entry.path())) {
      pictures.push_back(entry.path());
    } else {
      ++others;
    }
  }
  if (pictures.empty()) refuse("the folder {} holds no .png or .jpg files", folder);
  if (others > 0)
    tell(fmt::format("{}: left out {} that are no .png or .jpg files", folder, others));
  std::ranges::sort(pictures);
  return pictures;
}

/// Writes each picture's outputs into files named after it.
class FolderWriter {
 public:
  FolderWriter(const Named& output, const std::vector<fs::path>& pictures,
               const PictureOptions& options)
      : folder_(output.value), options_(options) {
    fs::create_directories(folder_);
    if (fs::equivalent(folder_, pictures.front().parent_path()))
      refuse("the results would replace the pictures in {}; name another folder", output.value);
    for (const fs::path& picture : pictures) ++stems_[picture.stem()];
  }

  void write(const fs::path& picture, const std::vector<std::string>& names,
             const Features& results) const {
    std::list<OutputFile> files;
    for (const std::string& name : names) {
      const Feature& value = results.at(name);
      std::string file = stems_.at(picture.stem()) > 1 || stems_.contains(picture.filename())
                             ? picture.filename()
                             : picture.stem();
      if (names.size() > 1) file += '.' + escaped(name);
      write_feature(value, name, files.emplace_back(folder_ / (file + extension_for(value))),
                    options_);
      files.back().finish();
    }
    for (OutputFile& file : files) file.commit();
  }

 private:
  /// A name from the model must not lead out of the folder.
  static std::string escaped(const std::string& name) {
    std::string text;
    for (const uint8_t byte : name) {
      const bool plain = std::isalnum(byte) != 0 || byte == '_' || byte == '-';
      text += plain ? std::string(1, static_cast<char>(byte)) : fmt::format("%{:02X}", byte);
    }
    return text;
  }

  const char* extension_for(const Feature& value) const {
    if (const auto* array = std::get_if<Array>(&value))
      return options_.white && is_picture_shape(array->shape) ? ".png" : ".npy";
    return std::holds_alternative<Image>(value) ? ".png" : ".json";
  }

  fs::path folder_;
  PictureOptions options_;
  std::map<fs::path, int> stems_;
};

int run_folder(const Model& model, const Arguments& arguments, const Named& folder,
               Features inputs) {
  const ModelDescription& description = model.description();
  const std::vector<fs::path> pictures = pictures_in(folder.value);
  const FeatureDescription& input =
      feature_for({folder.name, pictures.front()}, description.inputs);
  const std::optional<Named> output = sole_output(arguments, description);
  const std::vector<std::string> names = output_names(description, output.value_or(Named{}));
  std::optional<OutputFile> file;
  std::optional<TableWriter> table;
  std::optional<FolderWriter> files;
  if (output && is_table_name(output->value)) {
    std::vector<std::string> columns = names;
    columns.insert(columns.begin(), "file");
    table.emplace(file.emplace(output->value), columns);
  } else if (output) {
    files.emplace(*output, pictures, arguments.pictures);
  }

  ProgressBar bar;
  size_t failed = 0;
  size_t fitted = 0;
  for (size_t i = 0; i < pictures.size(); ++i) {
    bar.show(static_cast<double>(i) / static_cast<double>(pictures.size()),
             fmt::format("{} of {}", i, pictures.size()));
    Features results;
    std::string note;
    try {
      inputs[input.name] = read_feature(pictures[i], input, arguments.pictures, note);
      results = predict(model, inputs);
    } catch (const Error& error) {
      bar.clear();
      tell(fmt::format("skipped {}: {}", pictures[i].filename().string(), error.what()));
      ++failed;
      continue;
    }
    fitted += note.empty() ? 0 : 1;
    if (files) {
      files->write(pictures[i], names, results);
    } else if (table) {
      std::vector<Feature> values = values_of(results, names);
      values.insert(values.begin(), pictures[i].filename().string());
      table->add(values);
    } else {
      bar.clear();
      fmt::print("{}\n{}\n", printable(pictures[i].string()),
                 summarize(results, description, arguments.top));
    }
  }
  bar.clear();
  if (table) {
    table->finish();
    file->commit();
  }
  tell(fmt::format("{} of {} pictures done; {} resized to fit input '{}'", pictures.size() - failed,
                   pictures.size(), fitted, input.name));
  return failed == 0 ? 0 : 1;
}

/// Whether a JSON file is a table of rows, and not the value of the model's only input.
bool holds_rows(const std::string& path, const ModelDescription& model) {
  if (extension_of(path) != ".json") return is_table_name(path);
  const std::string start = InputFile(path).read(4096);
  const size_t first = start.find_first_not_of("[ \t\r\n\xEF\xBB\xBF");
  if (first == std::string::npos || start[first] != '{') return false;
  return model.inputs.size() != 1 ||
         start.find(json_string(model.inputs.front().name)) != std::string::npos ||
         model.inputs.front().kind != FeatureKind::dictionary;
}

}  // namespace

int run(const Arguments& arguments) {
  const Model model = load(arguments.model, arguments.options);
  const ModelDescription& description = model.description();
  for (size_t i = 0; i < arguments.inputs.size(); ++i) {
    const Named input = split_name(arguments.inputs[i], description.inputs);
    std::error_code absent;
    const bool typed =
        !input.name.empty() && feature_for(input, description.inputs).kind > FeatureKind::image;
    const bool folder = !typed && fs::is_directory(input.value, absent);
    if (!folder && !(input.name.empty() && holds_rows(input.value, description))) continue;

    std::vector<std::string> others = arguments.inputs;
    others.erase(others.begin() + static_cast<ptrdiff_t>(i));
    const Features shared = read_features(others, description.inputs, arguments.pictures);
    return folder ? run_folder(model, arguments, input, shared)
                  : run_table(model, arguments, input.value, shared);
  }
  return run_once(model, arguments);
}

}  // namespace pippin::cli
