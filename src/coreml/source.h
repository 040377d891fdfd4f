#pragma once

#include <string>

#include "coreml/folder.h"

namespace pippin::coreml {

/// The files of one model. Copies share them, and any thread may use them.
struct Source {
  /// Finds the model at `path`: a file, a package, a compiled folder, or a zip archive of one.
  /// Throws `ModelError` naming the mistake if it is something else.
  static Source at(const std::string& path);

  /// A `Model` message, and the files that it names, by their paths after "@model_path/".
  static Source in_memory(std::string model, Folder::Files files = {});

  /// A file that the model names, such as "@model_path/weights/weight.bin". Throws `ModelError` if
  /// it is missing or lies outside the package.
  std::shared_ptr<const Bytes> open(std::string_view name) const;

  /// The `Model` message, or the text of `model.mil` if `compiled`.
  std::shared_ptr<const Bytes> bytes;
  bool compiled = false;

  std::string path;  ///< As given; empty for a model in memory.
  std::shared_ptr<Folder> folder;
  std::string prefix;  ///< Where in `folder` "@model_path/" leads.
};

}  // namespace pippin::coreml
