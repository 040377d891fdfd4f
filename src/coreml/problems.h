#pragma once

#include <string>
#include <vector>

#include "base/function_ref.h"
#include "pippin/error.h"

namespace pippin::coreml {

/// Throws an error of the same class, with `context` before each line of the message.
[[noreturn]] void rethrow_within(const ModelError& error, std::string_view context);

/// Gathers what is wrong with a model's layers, so that one error names them all.
class Problems {
 public:
  /// Runs `lower`. If that throws `ModelError`, notes it against the layer and returns false.
  bool attempt(std::string_view layer, std::string_view kind, FunctionRef<void()> lower);

  bool empty() const { return lines_.empty(); }

  /// Throws the notes, one a line: as `UnsupportedError` if each was one, else as `ModelError`.
  void raise() const;

 private:
  std::vector<std::string> lines_;
  bool damaged_ = false;
};

}  // namespace pippin::coreml
