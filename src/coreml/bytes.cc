#include "coreml/bytes.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <system_error>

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

 private:
  int number_;
};

std::string last_reason() { return std::generic_category().message(errno); }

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
  const auto move_to = [&](const Descriptor& copy) {
    for (std::string_view rest = view_; !rest.empty();) {
      const ssize_t written = write(copy.get(), rest.data(), std::min(rest.size(), kCopyStep));
      if (written < 0 && errno == EINTR) continue;
      if (written <= 0) return false;
      evict(rest.substr(0, written));
      rest.remove_prefix(written);
    }
    return mmap(const_cast<char*>(view_.data()), view_.size(), PROT_READ, MAP_PRIVATE | MAP_FIXED,
                copy.get(), 0) != MAP_FAILED;
  };
  if (view_.size() > kLargestCopyInMemory) {
    // /tmp is often memory itself.
    const char* folder = std::getenv("TMPDIR");
    const int flags = O_TMPFILE | O_RDWR | O_CLOEXEC;
    if (move_to(Descriptor(open(folder != nullptr ? folder : "/var/tmp", flags, 0600)))) return 0;
  }
  if (!move_to(Descriptor(memfd_create("pippin-model", MFD_CLOEXEC)))) {
    fail<MemoryError>("can't keep a copy of the model's {} bytes: {}", view_.size(), last_reason());
  }
  return std::ssize(view_);
}

}  // namespace pippin::coreml
