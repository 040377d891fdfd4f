#include "coreml/private_copy.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <cstdlib>

#include "base/fail.h"

namespace pippin::coreml {
namespace {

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

}  // namespace

PrivateCopy::PrivateCopy(size_t size)
    : size_(size),
      file_(size > kLargestInMemory ? scratch_file(size) : -1),
      data_(mmap(nullptr, size, PROT_READ | PROT_WRITE,
                 MAP_SHARED | (on_disk() ? 0 : MAP_ANONYMOUS), file_.get(), 0)) {
  check(data_ != MAP_FAILED);
}

PrivateCopy::~PrivateCopy() {
  if (data_ != nullptr) munmap(data_, size_);
}

void PrivateCopy::append(std::string_view part) {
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

void PrivateCopy::replace(const char* place) {
  check(mremap(data_, size_, size_, MREMAP_MAYMOVE | MREMAP_FIXED, place) != MAP_FAILED);
  data_ = nullptr;
}

void PrivateCopy::check(bool done) const {
  if (!done)
    fail<MemoryError>("can't keep a copy of the model's {} bytes: {}", size_, last_reason());
}

}  // namespace pippin::coreml
