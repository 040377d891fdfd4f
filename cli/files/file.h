#pragma once

#include <cstdint>
#include <cstdio>
#include <memory>
#include <string>
#include <string_view>

namespace pippin::cli {

inline constexpr const char* kStandardOutput = "/dev/stdout";

std::string lower_case(std::string_view text);

/// In lower case, with its dot; empty if there is none.
std::string extension_of(const std::string& path);

struct FileCloser {
  void operator()(std::FILE* file) const { std::fclose(file); }
};

/// Every error names the file.
class InputFile {
 public:
  explicit InputFile(std::string path);

  const std::string& path() const { return path_; }
  std::FILE* get() const { return file_.get(); }
  /// Zero for a pipe.
  int64_t size() const { return size_; }

  /// The next byte, left in place; EOF at the end.
  int peek() const;
  /// Gives fewer bytes than asked for only at the end.
  size_t read(void* data, size_t bytes) const;
  std::string read(size_t bytes) const;

 private:
  std::string path_;
  std::unique_ptr<std::FILE, FileCloser> file_;
  int64_t size_ = 0;
};

/// Appears whole at `commit` or not at all, also after a signal. A pipe or a device is written as
/// it is.
class OutputFile {
 public:
  explicit OutputFile(std::string path);
  OutputFile(const OutputFile&) = delete;
  ~OutputFile();

  const std::string& path() const { return path_; }
  std::FILE* get() const { return file_.get(); }

  void write(std::string_view bytes);
  /// Reports a full disk. Of several files, finish all before committing any.
  void finish();
  void commit();

  [[noreturn]] void refuse_with_errno() const;

 private:
  std::string path_;
  std::string target_;  ///< `path_` with its links followed.
  std::string draft_;   ///< Empty once committed, and for a pipe or a device.
  std::unique_ptr<std::FILE, FileCloser> file_;
};

void write_file(const std::string& path, std::string_view bytes);

}  // namespace pippin::cli
