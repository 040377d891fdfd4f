#include "files/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <random>

#include "terminal.h"

namespace pippin::cli {
namespace {

namespace fs = std::filesystem;

/// The drafts that a fatal signal must remove.
std::array<std::atomic<const char*>, 256> drafts;

void remove_drafts_and_die(int signal) {
  for (const auto& draft : drafts) {
    if (const char* path = draft.load()) unlink(path);
  }
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

void replace_draft(const char* before, const char* after) {
  for (auto& draft : drafts) {
    const char* expected = before;
    if (draft.compare_exchange_strong(expected, after)) return;
  }
}

void watch_signals() {
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGPIPE}) {
    if (std::signal(signal, remove_drafts_and_die) == SIG_IGN) std::signal(signal, SIG_IGN);
  }
  std::signal(SIGXFSZ, SIG_IGN);  // So that a limit on file sizes is an error like a full disk.
}

}  // namespace

std::string lower_case(std::string_view text) {
  std::string result(text);
  for (char& letter : result)
    letter = static_cast<char>(std::tolower(static_cast<uint8_t>(letter)));
  return result;
}

std::string extension_of(const std::string& path) {
  return lower_case(fs::path(path).extension().string());
}

InputFile::InputFile(std::string path)
    : path_(std::move(path)), file_(std::fopen(path_.c_str(), "rbe")) {
  struct stat status {};
  if (!file_ || fstat(fileno(get()), &status) != 0)
    refuse("can't read {}: {}", path_, std::strerror(errno));
  if (S_ISDIR(status.st_mode)) refuse("{} is a folder, not a file", path_);
  size_ = status.st_size;
}

int InputFile::peek() const { return std::ungetc(std::fgetc(get()), get()); }

size_t InputFile::read(void* data, size_t bytes) const {
  const size_t count = std::fread(data, 1, bytes, get());
  if (std::ferror(get()) != 0) refuse("can't read {}: {}", path_, std::strerror(errno));
  return count;
}

std::string InputFile::read(size_t bytes) const {
  std::string text(bytes, '\0');
  text.resize(read(text.data(), bytes));
  return text;
}

OutputFile::OutputFile(std::string path) : path_(std::move(path)) {
  struct stat old {};
  const bool exists = stat(path_.c_str(), &old) == 0;
  // A descriptor may lead to a regular file, which the shell opened and may have written to.
  if (path_ == kStandardOutput || path_.starts_with("/dev/fd/") ||
      (exists && !S_ISREG(old.st_mode))) {
    file_.reset(path_ == kStandardOutput ? fdopen(dup(STDOUT_FILENO), "wb")
                                         : std::fopen(path_.c_str(), "abe"));
    if (!file_) refuse_with_errno();
    return;
  }
  if (exists && access(path_.c_str(), W_OK) != 0) refuse_with_errno();
  watch_signals();
  const fs::path target = exists ? fs::canonical(path_) : fs::path(path_);
  target_ = target;
  draft_ = target.parent_path() / fmt::format(".pippin-{:08x}.part", std::random_device()());
  file_.reset(std::fopen(draft_.c_str(), "wbxe"));
  if (!file_) refuse_with_errno();
  replace_draft(nullptr, draft_.c_str());
  if (exists) fchmod(fileno(get()), old.st_mode & ACCESSPERMS);
}

OutputFile::~OutputFile() {
  if (draft_.empty()) return;
  unlink(draft_.c_str());
  replace_draft(draft_.c_str(), nullptr);
}

void OutputFile::write(std::string_view bytes) {
  if (!bytes.empty() && std::fwrite(bytes.data(), bytes.size(), 1, get()) != 1) refuse_with_errno();
}

void OutputFile::finish() {
  if (file_ && std::fclose(file_.release()) != 0) refuse_with_errno();
}

void OutputFile::commit() {
  finish();
  if (draft_.empty()) return;
  if (std::rename(draft_.c_str(), target_.c_str()) != 0) refuse_with_errno();
  replace_draft(draft_.c_str(), nullptr);
  draft_.clear();
}

void OutputFile::refuse_with_errno() const {
  refuse("can't write {}: {}", path_, std::strerror(errno));
}

void write_file(const std::string& path, std::string_view bytes) {
  OutputFile file(path);
  file.write(bytes);
  file.commit();
}

}  // namespace pippin::cli
