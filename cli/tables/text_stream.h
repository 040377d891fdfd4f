#pragma once

#include <iconv.h>

#include "files/file.h"

namespace pippin::cli {

/// A file's text in pieces of UTF-8. A byte order mark settles the encoding.
class TextStream {
 public:
  /// With no `encoding` and no mark, the bytes pass as they are.
  TextStream(const InputFile& file, std::string encoding);

  /// Empty at the end.
  std::string next();

 private:
  struct Closer {
    void operator()(void* converter) const { iconv_close(converter); }
  };

  const InputFile& file_;
  std::string encoding_;
  std::string pending_;
  std::unique_ptr<void, Closer> converter_;
};

bool is_utf8(std::string_view text);

}  // namespace pippin::cli
