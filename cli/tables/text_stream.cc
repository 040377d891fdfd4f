#include "tables/text_stream.h"

#include <algorithm>
#include <utility>

#include "files/json.h"
#include "terminal.h"

namespace pippin::cli {

TextStream::TextStream(const InputFile& file, std::string encoding)
    : file_(file), encoding_(std::move(encoding)), pending_(file.read(3)) {
  if (pending_ == "\xEF\xBB\xBF") {
    pending_.clear();
    encoding_.clear();
  }
  if (pending_.starts_with("\xFF\xFE") || pending_.starts_with("\xFE\xFF")) encoding_ = "UTF-16";
  if (encoding_.empty()) return;
  iconv_t converter = iconv_open("UTF-8", encoding_.c_str());
  if (reinterpret_cast<intptr_t>(converter) == -1) refuse("unknown encoding '{}'", encoding_);
  converter_.reset(converter);
}

std::string TextStream::next() {
  pending_ += file_.read(1 << 18);
  if (!converter_ || pending_.empty()) return std::exchange(pending_, {});
  std::string text(4 * pending_.size(), '\0');
  char* from = pending_.data();
  char* to = text.data();
  size_t unread = pending_.size();
  size_t room = text.size();
  const bool stopped =
      iconv(converter_.get(), &from, &unread, &to, &room) == static_cast<size_t>(-1);
  // A piece may end inside a character, but the file may not.
  if (stopped && (errno != EINVAL || file_.peek() == EOF))
    refuse("{} is not {} text", file_.path(), encoding_);
  pending_.erase(0, pending_.size() - unread);
  text.resize(text.size() - room);
  return text;
}

bool is_utf8(std::string_view text) {
  const auto is_ascii = [](uint8_t byte) { return byte < 0x80; };
  return std::ranges::all_of(text, is_ascii) ||
         json_string(text).find("\uFFFD") == std::string::npos;
}

}  // namespace pippin::cli
