#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/function_ref.h"

namespace pippin::coreml {

/// The content of one file of a model. Always held by `shared_ptr`.
class Bytes : public std::enable_shared_from_this<Bytes> {
 public:
  /// Maps a regular file. Throws `ModelError` with the system's reason.
  static std::shared_ptr<const Bytes> map(const std::string& path);
  static std::shared_ptr<const Bytes> hold(std::string content);
  /// Has `fill` make the content piece by piece. A large one goes to disk, so it can be evicted.
  static std::shared_ptr<const Bytes> gather(size_t size, FunctionRef<void(std::span<char>)> fill);

  Bytes() = default;
  Bytes(const Bytes&) = delete;
  Bytes& operator=(const Bytes&) = delete;
  ~Bytes();

  std::string_view view() const { return view_; }

  /// Takes the pages of a part out of the process's memory. It can still be read.
  void evict(std::string_view part) const;

  /// Keeps these bytes alive while `part` of them is read. Dropping it evicts that part, so that
  /// weights are resident once, in their packed form.
  std::shared_ptr<const void> lease(std::string_view part) const;

  /// Keeps these bytes alive too; calling it evicts a part.
  std::function<void(std::string_view)> releaser() const {
    return [self = shared_from_this()](std::string_view part) { self->evict(part); };
  }

  /// Makes the content safe from later writes to its file. Its address stays the same. Returns
  /// the memory that the content then takes.
  int64_t detach() const;

 private:
  std::string held_;
  std::string_view view_;
  bool mapped_ = false;
  /// The memory that a mapping takes once nobody else can write to its file.
  mutable std::optional<int64_t> detached_bytes_;
};

}  // namespace pippin::coreml
