#include "base/fail.h"
#include "coreml/read.h"
#include "runtime/loaded_model.h"

namespace pippin::runtime {
namespace {

namespace fs = std::filesystem;

/// When the file, or any in the folder, was last written; the earliest time if it is gone.
fs::file_time_type last_change(const fs::path& path) {
  std::error_code ignored;
  fs::file_time_type latest = fs::last_write_time(path, ignored);
  for (fs::recursive_directory_iterator entry(path, ignored), end; entry != end;
       entry.increment(ignored)) {
    latest = std::max(latest, entry->last_write_time(ignored));
  }
  return latest;
}

}  // namespace

Origin origin_of(const fs::path& path, const Options& options) {
  const auto read = [file = fs::absolute(path), options, stamp = last_change(path)] {
    require(last_change(file) == stamp, "{} has changed or gone since it was loaded; load it again",
            file.string());
    return coreml::read(file, options);
  };
  return {read, options};
}

}  // namespace pippin::runtime
