#include "coreml/link.h"

#include <filesystem>
#include <sstream>

#include "base/fail.h"

namespace pippin::coreml {
namespace {

namespace fs = std::filesystem;

constexpr size_t kLongestSearchPath = 4096;

/// Links name compiled models, and a Mac would have compiled a source of that name.
std::vector<fs::path> forms_of(const fs::path& name) {
  if (name.extension() != ".mlmodelc") return {name};
  return {fs::path(name).replace_extension(".mlpackage"),
          fs::path(name).replace_extension(".mlmodel"), name};
}

}  // namespace

std::string find_linked_model(const Message& link, const std::string& from) {
  const Message file = link.message(1);
  const fs::path name = file.message(1).text(1);
  require(!name.empty(), "it names no file");
  require(!from.empty(), "a model in memory has no folder to find '{}' in", name.string());
  std::error_code error;
  fs::path own = fs::absolute(from, error).lexically_normal();
  if (!own.has_filename()) own = own.parent_path();
  const fs::path home = fs::canonical(own.parent_path(), error);
  require(!error, "{}", error.message());

  // The model's own folder is tried last, and stands in for the bundles of an app.
  const std::string_view given = file.message(2).text(1).substr(0, kLongestSearchPath);
  std::istringstream search(fmt::format("{}:.", given));
  for (std::string folder; std::getline(search, folder, ':');) {
    if (folder.starts_with('$')) folder.erase(0, std::min(folder.find('/'), folder.size() - 1) + 1);
    for (const fs::path& form : forms_of(name)) {
      const fs::path path = fs::canonical(home / folder / form, error);
      if (error || path == home / own.filename()) continue;
      if (std::ranges::mismatch(home, path).in1 == home.end()) return path.string();
    }
  }
  fail("the linked model '{}' is not in {} or, by the search path '{}', below it", name.string(),
       home.string(), given);
}

}  // namespace pippin::coreml
