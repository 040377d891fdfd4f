#include "coreml/bytes.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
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

/// An unnamed file on disk with room for `size` bytes; -1 if there can be none.
int scratch_file(size_t size) {
  // Going past this limit would kill the process.
  rlimit largest{};
  if (getrlimit(RLIMIT_FSIZE, &largest) != 0 || size > largest.rlim_cur) return -1;
  // /tmp is often memory itself.
  const char* folder = std::getenv("TMPDIR");
  Descriptor file(
      open(folder != nullptr ? folder : "/var/tmp", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600));
  return posix_fallocate(file.get(), 0, static_cast<off_t>(size)) == 0 ? file.release() : -1;
}

/// A mapping that keeps its content when evicted: on disk if it is large and there is room.
class Copy {
 public:
  explicit Copy(size_t size)
      : size_(size),
        file_(size > kLargestCopyInMemory ? scratch_file(size) : -1),
        data_(mmap(nullptr, size, PROT_READ | PROT_WRITE,
                   MAP_SHARED | (on_disk() ? 0 : MAP_ANONYMOUS), file_.get(), 0)) {
    check(data_ != MAP_FAILED);
  }
  Copy(const Copy&) = delete;
  Copy& operator=(const Copy&) = delete;
  ~Copy() {
    if (data_ != nullptr) munmap(data_, size_);
  }

  void append(std::string_view part) {
    if (!on_disk()) {
      filled_ += part.copy(static_cast<char*>(data_) + filled_, part.size());
      return;
    }
    while (!part.empty()) {
      const ssize_t written = write(file_.get(), part.data(), part.size());
      if (written < 0 && errno == EINTR) continue;
      check(written > 0);
      part.remove_prefix(written);
    }
  }

  /// Hands the mapping over.
  std::string_view release() { return {static_cast<char*>(std::exchange(data_, nullptr)), size_}; }

  /// Puts the mapping in the place of another of its size.
  void replace(const char* place) {
    check(mremap(data_, size_, size_, MREMAP_MAYMOVE | MREMAP_FIXED, place) != MAP_FAILED);
    data_ = nullptr;
  }

  int64_t memory() const { return on_disk() ? 0 : static_cast<int64_t>(size_); }

 private:
  bool on_disk() const { return file_.get() >= 0; }

  void check(bool done) const {
    if (!done)
      fail<MemoryError>("can't keep a copy of the model's {} bytes: {}", size_, last_reason());
  }

  size_t size_;
  Descriptor file_;
  void* data_;
  size_t filled_ = 0;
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
  Copy copy(size);
  for (size_t left = size; left > 0; left -= piece.size()) {
    piece.resize(std::min(piece.size(), left));
    fill(piece);
    copy.append(piece);
  }
  auto bytes = std::make_shared<Bytes>();
  bytes->view_ = copy.release();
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
  Copy copy(view_.size());
  for (size_t at = 0; at < view_.size(); at += kCopyStep) {
    const std::string_view piece = view_.substr(at, kCopyStep);
    copy.append(piece);
    evict(piece);
  }
  copy.replace(view_.data());
  return detached_bytes_.emplace(copy.memory());
}

}  // namespace pippin::coreml
