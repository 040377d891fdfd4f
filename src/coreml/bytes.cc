#include "coreml/bytes.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/fail.h"
#include "coreml/private_copy.h"

namespace pippin::coreml {
namespace {

constexpr size_t kCopyStep = size_t{8} << 20;
// Less than this isn't worth a system call.
constexpr size_t kSmallestEviction = size_t{64} << 10;
// Reading one page of a cached file may map this much around it.
constexpr size_t kMappedTogether = size_t{2} << 20;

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
  std::string piece(size <= PrivateCopy::kLargestInMemory ? size : kCopyStep, '\0');
  if (piece.size() == size) {
    fill(piece);
    return hold(std::move(piece));
  }
  PrivateCopy copy(size);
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
  PrivateCopy copy(view_.size());
  for (size_t at = 0; at < view_.size(); at += kCopyStep) {
    const std::string_view piece = view_.substr(at, kCopyStep);
    copy.append(piece);
    evict(piece);
  }
  copy.replace(view_.data());
  return detached_bytes_.emplace(copy.memory());
}

}  // namespace pippin::coreml
