#include "coreml/bytes.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <system_error>
#include <utility>

#include "base/fail.h"

namespace pippin::coreml {
namespace {

// A larger copy goes to an unnamed file on disk, whose pages the system can drop.
constexpr size_t kLargestCopyInMemory = size_t{32} << 20;
constexpr size_t kCopyStep = size_t{8} << 20;
// Less than this isn't worth a system call.
constexpr size_t kSmallestEviction = size_t{64} << 10;
// Reading one page of a cached file may map this much around it.
constexpr size_t kMappedTogether = size_t{2} << 20;

class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (number_ >= 0) close(number_);
  }
  int get() const { return number_; }
  int release() { return std::exchange(number_, -1); }

 private:
  int number_;
};

std::string last_reason() { return std::generic_category().message(errno); }

/// An unnamed file: on disk if it is large and there is room, else in memory.
class Copy {
 public:
  explicit Copy(size_t size) : size_(size), file_(open_file()) { check(file_.get() >= 0); }

  void append(std::string_view part) const {
    while (!part.empty()) {
      const ssize_t written = write(file_.get(), part.data(), part.size());
      if (written < 0 && errno == EINTR) continue;
      check(written > 0);
      part.remove_prefix(written);
    }
  }

  /// Replaces what is at `place`, unless that is null.
  std::string_view map(const char* place) const {
    const int flags = MAP_PRIVATE | (place != nullptr ? MAP_FIXED : 0);
    const void* data = mmap(const_cast<char*>(place), size_, PROT_READ, flags, file_.get(), 0);
    check(data != MAP_FAILED);
    return {static_cast<const char*>(data), size_};
  }

  int64_t memory() const { return on_disk_ ? 0 : static_cast<int64_t>(size_); }

 private:
  int open_file() {
    if (size_ > kLargestCopyInMemory) {
      // /tmp is often memory itself.
      const char* folder = std::getenv("TMPDIR");
      Descriptor file(
          open(folder != nullptr ? folder : "/var/tmp", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600));
      on_disk_ = posix_fallocate(file.get(), 0, static_cast<off_t>(size_)) == 0;
      if (on_disk_) return file.release();
    }
    return memfd_create("pippin-model", MFD_CLOEXEC);
  }

  void check(bool done) const {
    if (!done)
      fail<MemoryError>("can't keep a copy of the model's {} bytes: {}", size_, last_reason());
  }

  size_t size_;
  bool on_disk_ = false;
  Descriptor file_;
};

}  // namespace

std::shared_ptr<const Bytes> Bytes::map(const std::string& path) {
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status {};
  if (file.get() < 0 || fstat(file.get(), &status) != 0) fail("{}", last_reason());
  require(S_ISREG(status.st_mode), "it is not a regular file");
  auto bytes = std::make_shared<Bytes>();
  const auto size = static_cast<size_t>(status.st_size);
  if (size == 0) return bytes;
  const void* data = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.get(), 0);
  if (data == MAP_FAILED) fail<MemoryError>("can't map {}: {}", path, last_reason());
  bytes->view_ = {static_cast<const char*>(data), size};
  bytes->mapped_ = true;
  return bytes;
}

std::shared_ptr<const Bytes> Bytes::hold(std::string content) {
  auto bytes = std::make_shared<Bytes>();
  bytes->held_ = std::move(content);
  bytes->view_ = bytes->held_;
  return bytes;
}

std::shared_ptr<const Bytes> Bytes::gather(size_t size, FunctionRef<void(std::span<char>)> fill) {
  std::string piece(size <= kLargestCopyInMemory ? size : kCopyStep, '\0');
  if (piece.size() == size) {
    fill(piece);
    return hold(std::move(piece));
  }
  const Copy copy(size);
  for (size_t left = size; left > 0; left -= piece.size()) {
    piece.resize(std::min(piece.size(), left));
    fill(piece);
    copy.append(piece);
  }
  auto bytes = std::make_shared<Bytes>();
  bytes->view_ = copy.map(nullptr);
  bytes->mapped_ = true;
  bytes->detached_bytes_ = copy.memory();
  return bytes;
}

Bytes::~Bytes() {
  if (mapped_) munmap(const_cast<char*>(view_.data()), view_.size());
}

std::shared_ptr<const void> Bytes::lease(std::string_view part) const {
  return {this, [self = shared_from_this(), part](const void*) { self->evict(part); }};
}

void Bytes::evict(std::string_view part) const {
  if (!mapped_ || part.size() < kSmallestEviction) return;
  const auto offset = static_cast<size_t>(part.data() - view_.data());
  const size_t first = offset / kMappedTogether * kMappedTogether;
  const size_t last = std::min(
      (offset + part.size()) / kMappedTogether * kMappedTogether + kMappedTogether, view_.size());
  madvise(const_cast<char*>(view_.data() + first), last - first, MADV_DONTNEED);
}

int64_t Bytes::detach() const {
  if (!mapped_) return std::ssize(view_);
  if (detached_bytes_) return *detached_bytes_;
  const Copy copy(view_.size());
  for (size_t at = 0; at < view_.size(); at += kCopyStep) {
    const std::string_view piece = view_.substr(at, kCopyStep);
    copy.append(piece);
    evict(piece);
  }
  copy.map(view_.data());
  return detached_bytes_.emplace(copy.memory());
}

}  // namespace pippin::coreml
