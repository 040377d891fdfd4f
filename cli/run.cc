#include "run.h"

#include <filesystem>
#include <list>

#include "files/json.h"
#include "files/picture.h"
#include "tables/writer.h"
#include "terminal.h"

namespace pippin::cli {
namespace {

namespace fs = std::filesystem;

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
        destinations, [](auto& to) { return to.output.value == kStandardOutput; });
    if (!to_standard_output) fmt::print("{}", summarize(results, description, arguments.top));
  }
  return 0;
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

Features predict(const Model& model, const Features& inputs, PredictOptions options) {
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

std::optional<Named> sole_output(const Arguments& arguments, const ModelDescription& model) {
  if (arguments.outputs.size() > 1)
    refuse("a table or a folder takes one -o, not {}", arguments.outputs.size());
  if (arguments.outputs.empty()) return std::nullopt;
  return split_name(arguments.outputs.front(), model.outputs);
}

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
