#include "coreml/source.h"

#include <filesystem>
#include <nlohmann/json.hpp>

#include "base/fail.h"

namespace pippin::coreml {
namespace {

namespace fs = std::filesystem;

constexpr size_t kLargestManifest = size_t{1} << 20;

/// Names what downloads and checkouts leave in a file's place.
void refuse_placeholder(std::string_view bytes, std::string_view what) {
  require(!bytes.starts_with("version https://git-lfs"),
          "{} is a Git LFS pointer, not the file itself; run 'git lfs pull'", what);
  std::string start(bytes.substr(0, 256));
  std::ranges::transform(start, start.begin(), [](unsigned char c) { return std::tolower(c); });
  start.erase(0, start.find_first_not_of(" \t\r\n\xEF\xBB\xBF"));
  for (const std::string_view tag :
       {"<!doctype html", "<html", "<head", "<body", "<?xml", "<!--"}) {
    require(!start.starts_with(tag),
            "{} is a web page (HTML), as a failed download leaves; download the raw file", what);
  }
}

/// A model begins with its version or with text; a cipher leaves every byte value as likely.
bool looks_encrypted(std::string_view bytes) {
  constexpr size_t kSample = 2048;
  if (bytes.size() < kSample || (bytes[0] == '\x08' && bytes[2] == '\x12')) return false;
  std::array<int, 256> counts{};
  for (const unsigned char byte : bytes.substr(0, kSample)) ++counts[byte];
  return std::ranges::max(counts) < 32 && std::ranges::count(counts, 0) < 8;
}

void refuse_other_formats(std::string_view bytes) {
  require(!bytes.empty(), "the file is empty");
  refuse_placeholder(bytes, "it");
  struct Signature {
    size_t offset;
    std::string_view magic;
    std::string_view format;
  };
  constexpr Signature kSignatures[] = {{4, "TFL3", "a TensorFlow Lite model"},
                                       {0, "\x89HDF", "a Keras (HDF5) file"},
                                       {0, "GGUF", "a GGUF model"},
                                       {0, "\x80\x02", "a Python pickle"},
                                       {0, "\x89PNG", "a PNG picture"},
                                       {0, "\xFF\xD8\xFF", "a JPEG picture"},
                                       {0, "\x93NUMPY", "a NumPy array"},
                                       {0, "\x1F\x8B", "a gzip archive"}};
  for (const auto& [offset, magic, format] : kSignatures) {
    require(bytes.size() < offset || !bytes.substr(offset).starts_with(magic),
            "it is {}, not a Core ML model", format);
  }
  require(!looks_encrypted(bytes),
          "it looks like random bytes, as an encrypted model does; use the unencrypted model");
}

std::string root_model_path(std::string_view manifest) {
  refuse_placeholder(manifest, "Manifest.json");
  require(manifest.size() <= kLargestManifest, "Manifest.json is past the limit of {} bytes",
          kLargestManifest);
  try {
    const auto json = nlohmann::json::parse(manifest);
    const auto& root = json.at("rootModelIdentifier").get_ref<const std::string&>();
    return fmt::format("Data/{}",
                       json.at("itemInfoEntries").at(root).at("path").get<std::string>());
  } catch (const nlohmann::json::exception&) {
    fail("Manifest.json is damaged: it names no root model");
  }
}

void find_model(Source& source) {
  Folder& folder = *source.folder;
  if (const auto manifest = folder.find("Manifest.json")) {
    const std::string name = root_model_path(manifest->view());
    source.bytes = folder.find(name);
    require(source.bytes != nullptr, "the package lacks '{}', which its manifest names", name);
    source.prefix = name.substr(0, name.rfind('/') + 1);
    return;
  }
  source.bytes = folder.find("model.mlmodel");
  if (source.bytes != nullptr) return;
  require<UnsupportedError>(
      folder.find("enc_info.plist") == nullptr,
      "the model is encrypted, and only Apple's system holds its key; use the unencrypted model");
  source.bytes = folder.find("model.mil");
  source.compiled = true;
  if (source.bytes != nullptr) return;
  require<UnsupportedError>(
      folder.find("coremldata.bin") == nullptr,
      "it is compiled to Apple's private format ({}), with no model.mil; use the .mlmodel or "
      ".mlpackage that it was compiled from",
      folder.find("model.espresso.net") != nullptr ? "espresso" : "coremldata.bin");
  fail("the folder is no model: an .mlpackage holds Manifest.json, and an .mlmodelc model.mil");
}

}  // namespace

Source Source::at(const std::string& path) {
  Source source{.path = path};
  std::error_code ignored;
  if (fs::is_directory(path, ignored)) {
    source.folder = Folder::on_disk(path);
  } else if (auto file = Bytes::map(path); file->view().starts_with("PK")) {
    source.folder = Folder::in_zip(std::move(file));
  } else {
    const fs::path parent = fs::path(path).parent_path();
    source.folder = Folder::on_disk(parent.empty() ? "." : parent.string());
    source.folder->add(fs::path(path).filename().string(), file);
    source.bytes = std::move(file);
  }
  if (source.bytes == nullptr) find_model(source);
  refuse_other_formats(source.bytes->view());
  return source;
}

Source Source::in_memory(std::string model, Folder::Files files) {
  refuse_other_formats(model);
  Source source{.bytes = Bytes::hold(std::move(model)),
                .folder = std::make_shared<Folder>(std::move(files))};
  source.folder->add("model.mlmodel", source.bytes);
  return source;
}

std::shared_ptr<const Bytes> Source::open(std::string_view name) const {
  constexpr std::string_view kModelPath = "@model_path/";
  if (name.starts_with(kModelPath)) name.remove_prefix(kModelPath.size());
  require(!name.starts_with('/'), "the path '{}' leads out of the package", name);
  auto file = folder->find(prefix + std::string(name));
  require(file != nullptr, "the weights file '{}{}' is missing", prefix, name);
  refuse_placeholder(file->view(), fmt::format("the weights file '{}'", name));
  return file;
}

}  // namespace pippin::coreml
