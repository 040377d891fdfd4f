#include "coreml/folder.h"

#include <minizip/unzip.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <filesystem>
#include <vector>

#include "base/fail.h"

namespace pippin::coreml {
namespace {

namespace fs = std::filesystem;

// Weights hardly shrink. An archive that grows more than this is a bomb, unless it stays small.
constexpr uint64_t kMaxInflation = 200;
constexpr uint64_t kHarmlessBytes = uint64_t{64} << 20;

class DiskFolder final : public Folder {
 public:
  explicit DiskFolder(fs::path root) : root_(std::move(root)) {}

 private:
  std::shared_ptr<const Bytes> fetch(const std::string& name) override {
    std::error_code error;
    const fs::path target = fs::canonical(root_ / name, error);
    if (error) return nullptr;
    require(std::ranges::mismatch(root_, target).in1 == root_.end(),
            "'{}' is a link that leads out of the package; copy the package with its links "
            "followed (cp -rL)",
            name);
    try {
      return Bytes::map(target.string());
    } catch (const ModelError& cause) {
      fail("can't read '{}': {}", name, cause.what());
    }
  }

  fs::path root_;
};

class ZipFolder final : public Folder {
 public:
  explicit ZipFolder(std::shared_ptr<const Bytes> archive) : archive_(std::move(archive)) {
    zlib_filefunc64_def access = memory_access();
    zip_.reset(unzOpen2_64(this, &access));
    require(zip_ != nullptr, "the zip archive is cut short or damaged");
    std::vector<std::string> packages;
    std::vector<std::string> files;
    for (int status = unzGoToFirstFile(zip_.get()); status == UNZ_OK;
         status = unzGoToNextFile(zip_.get())) {
      std::array<char, 4096> text{};
      unzGetCurrentFileInfo64(zip_.get(), nullptr, text.data(), text.size() - 1, nullptr, 0,
                              nullptr, 0);
      // PowerShell writes the separators of Windows.
      std::string name = text.data();
      std::ranges::replace(name, '\\', '/');
      // The Finder adds a shadow of each file.
      if (name.starts_with("__MACOSX/")) continue;
      unzGetFilePos64(zip_.get(), &entries_[name]);
      const std::string leaf = fs::path(name).filename().string();
      if (leaf == "Manifest.json" || leaf == "coremldata.bin") {
        packages.push_back(name.substr(0, name.size() - leaf.size()));
      } else if (leaf.ends_with(".mlmodel")) {
        files.push_back(name);
      }
    }
    choose_root(std::move(packages), files);
  }

 private:
  void choose_root(std::vector<std::string> packages, const std::vector<std::string>& files) {
    std::ranges::sort(packages);
    size_t models = files.size();
    if (!packages.empty()) {
      root_ = packages.front();
      models = packages.back().starts_with(root_) ? 1 : 2;
    } else if (models == 1) {
      entries_["model.mlmodel"] = entries_[files.front()];
    }
    require(models > 0, "it is a zip archive with no Core ML model in it");
    require(models == 1, "it is a zip archive of several models; unzip it and name one");
  }

  std::shared_ptr<const Bytes> fetch(const std::string& name) override {
    const auto entry = entries_.find(root_ + name);
    if (entry == entries_.end()) return nullptr;
    const auto check = [&](bool sound) {
      require(sound, "'{}' is damaged or encrypted in the zip archive", name);
    };
    unz_file_info64 info{};
    check(unzGoToFilePos64(zip_.get(), &entry->second) == UNZ_OK &&
          unzGetCurrentFileInfo64(zip_.get(), &info, nullptr, 0, nullptr, 0, nullptr, 0) == UNZ_OK);
    const uint64_t most = std::max(kHarmlessBytes, kMaxInflation * archive_->view().size());
    require(info.uncompressed_size <= most - unzipped_,
            "'{}' would unzip to {} bytes, past the limit of {} times the archive; unzip it first",
            name, info.uncompressed_size, kMaxInflation);
    require(info.compression_method == 0 || info.compression_method == Z_DEFLATED,
            "'{}' is zipped with another method than Deflate; unzip it first", name);
    check((info.flag & 1U) == 0 && unzOpenCurrentFile(zip_.get()) == UNZ_OK);
    auto bytes = Bytes::gather(info.uncompressed_size, [&](std::span<char> piece) {
      check(unzReadCurrentFile(zip_.get(), piece.data(), piece.size()) == std::ssize(piece));
      archive_->evict(archive_->view());
    });
    check(unzCloseCurrentFile(zip_.get()) == UNZ_OK);
    unzipped_ += info.uncompressed_size;
    return bytes;
  }

  static zlib_filefunc64_def memory_access() {
    zlib_filefunc64_def access{};
    access.zopen64_file = [](void*, const void* self, int) { return const_cast<void*>(self); };
    access.zread_file = [](void*, void* stream, void* target, uLong size) -> uLong {
      auto& self = *static_cast<ZipFolder*>(stream);
      const size_t count = self.archive_->view().copy(static_cast<char*>(target), size, self.at_);
      self.at_ += count;
      return count;
    };
    access.ztell64_file = [](void*, void* stream) -> ZPOS64_T {
      return static_cast<ZipFolder*>(stream)->at_;
    };
    access.zseek64_file = [](void*, void* stream, ZPOS64_T offset, int origin) -> long {
      auto& self = *static_cast<ZipFolder*>(stream);
      const size_t size = self.archive_->view().size();
      if (origin != ZLIB_FILEFUNC_SEEK_SET) {
        offset += origin == ZLIB_FILEFUNC_SEEK_END ? size : self.at_;
      }
      if (offset > size) return -1;
      self.at_ = offset;
      return 0;
    };
    access.zclose_file = [](void*, void*) { return 0; };
    access.zerror_file = [](void*, void*) { return 0; };
    return access;
  }

  std::shared_ptr<const Bytes> archive_;
  size_t at_ = 0;
  uint64_t unzipped_ = 0;
  std::unique_ptr<void, int (*)(unzFile)> zip_{nullptr, unzClose};
  std::map<std::string, unz64_file_pos> entries_;
  std::string root_;
};

}  // namespace

std::shared_ptr<Folder> Folder::on_disk(const std::string& path) {
  std::error_code error;
  fs::path root = fs::canonical(path, error);
  require(!error, "{}", error.message());
  return std::make_shared<DiskFolder>(std::move(root));
}

std::shared_ptr<Folder> Folder::in_zip(std::shared_ptr<const Bytes> archive) {
  return std::make_shared<ZipFolder>(std::move(archive));
}

std::shared_ptr<const Bytes> Folder::find(std::string_view name) {
  const fs::path path = fs::path(name).lexically_normal();
  require(!path.empty() && path.is_relative() && *path.begin() != ".." &&
              name.find('\0') == std::string_view::npos,
          "the path '{}' leads out of the package", name);
  const std::scoped_lock lock(mutex_);
  if (const auto known = files_.find(path.string()); known != files_.end()) return known->second;
  auto bytes = fetch(path.string());
  if (bytes == nullptr) return nullptr;
  if (detached_) bytes->detach();
  files_.emplace(path.string(), bytes);
  return bytes;
}

int64_t Folder::detach() {
  const std::scoped_lock lock(mutex_);
  detached_ = true;
  int64_t memory = 0;
  for (const auto& [name, bytes] : files_) memory += bytes->detach();
  return memory;
}

void Folder::add(const std::string& name, std::shared_ptr<const Bytes> bytes) {
  const std::scoped_lock lock(mutex_);
  files_[name] = std::move(bytes);
}

}  // namespace pippin::coreml
