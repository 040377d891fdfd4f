#include <filesystem>
#include <future>
#include <list>

#include "files/picture.h"
#include "pippin/text.h"
#include "run.h"
#include "tables/writer.h"
#include "terminal.h"

namespace pippin::cli {
namespace {

namespace fs = std::filesystem;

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

/// Reads pictures ahead on other threads, since decoding a photograph takes longer than a small
/// model does.
class PictureQueue {
 public:
  struct Fitted {
    Feature value;
    std::string note;
  };

  PictureQueue(const std::vector<fs::path>& paths, const FeatureDescription& input,
               const Arguments& arguments)
      : paths_(paths),
        input_(input),
        options_(arguments.pictures),
        ahead_(arguments.options.memory_budget
                   ? 1
                   : std::clamp<int>(
                         arguments.options.threads.value_or(std::thread::hardware_concurrency()), 1,
                         kMostAhead)) {}

  /// Throws what reading the picture threw.
  Fitted next() {
    while (begun_ < paths_.size() && std::ssize(pending_) < ahead_) {
      pending_.push_back(std::async(std::launch::async, [this, &path = paths_[begun_++]] {
        Fitted picture;
        picture.value = read_feature(path, input_, options_, picture.note);
        return picture;
      }));
    }
    std::future<Fitted> first = std::move(pending_.front());
    pending_.pop_front();
    return first.get();
  }

 private:
  static constexpr int kMostAhead = 8;

  const std::vector<fs::path>& paths_;
  const FeatureDescription& input_;
  PictureOptions options_;
  int ahead_;
  size_t begun_ = 0;
  std::list<std::future<Fitted>> pending_;
};

}  // namespace

int run_folder(const Model& model, const Arguments& arguments, const Named& folder,
               const Features& shared) {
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

  PictureQueue queue(pictures, input, arguments);
  ProgressBar bar;
  size_t failed = 0;
  size_t fitted = 0;
  for (size_t i = 0; i < pictures.size(); ++i) {
    bar.show(static_cast<double>(i) / static_cast<double>(pictures.size()),
             fmt::format("{} of {}", i, pictures.size()));
    Features results;
    try {
      PictureQueue::Fitted picture = queue.next();
      Features inputs = shared;
      inputs[input.name] = std::move(picture.value);
      results = predict(model, inputs);
      fitted += picture.note.empty() ? 0 : 1;
    } catch (const Error& error) {
      bar.clear();
      tell(fmt::format("skipped {}: {}", pictures[i].filename().string(), error.what()));
      ++failed;
      continue;
    }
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

}  // namespace pippin::cli
