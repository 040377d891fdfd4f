#pragma once

#include <map>
#include <mutex>

#include "coreml/bytes.h"

namespace pippin::coreml {

/// Named files on disk, in a zip archive or in memory. No name leads outside it.
class Folder {
 public:
  using Files = std::map<std::string, std::shared_ptr<const Bytes>, std::less<>>;

  static std::shared_ptr<Folder> on_disk(const std::string& path);
  /// Its root is the package or the model within the archive.
  static std::shared_ptr<Folder> in_zip(std::shared_ptr<const Bytes> archive);

  /// Holds just these files.
  explicit Folder(Files files = {}) : files_(std::move(files)) {}
  virtual ~Folder() = default;

  /// Null if there is no such file. Each is opened once.
  std::shared_ptr<const Bytes> find(std::string_view name);

  /// Makes all files, open now or later, safe from being overwritten. Returns the memory they take.
  int64_t detach();

  /// Takes in a file that is open already.
  void add(const std::string& name, std::shared_ptr<const Bytes> bytes);

 private:
  /// `name` is relative, and free of "." and "..".
  virtual std::shared_ptr<const Bytes> fetch(const std::string& /*name*/) { return nullptr; }

  std::mutex mutex_;
  Files files_;
  bool detached_ = false;
};

}  // namespace pippin::coreml
