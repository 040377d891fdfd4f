#include "files/npy.h"

#include <fmt/ranges.h>

#include <charconv>

#include "arrays.h"
#include "terminal.h"

namespace pippin::cli {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr uint32_t kMaxHeaderBytes = 1 << 16;

/// In the order of `DType`.
constexpr std::array<std::string_view, 10> kTypeCodes = {"f2", "f4", "f8", "i1", "u1",
                                                         "i2", "u2", "i4", "i8", "b1"};

/// What follows a key of the header, which is a Python dictionary.
std::string_view value_after(std::string_view header, std::string_view key, const InputFile& file) {
  const size_t start = header.find_first_not_of(": ", header.find(':', header.find(key)));
  if (start == std::string_view::npos)
    refuse("{} is damaged: its header has no {}", file.path(), key);
  return header.substr(start);
}

Shape parse_shape(std::string_view text, const InputFile& file) {
  Shape shape;
  double elements = 1;
  for (size_t at = 1; (at = text.find_first_not_of(", L", at)) < text.find(')');) {
    int64_t size = -1;
    at = std::from_chars(&text[at], text.end(), size).ptr - text.data();
    elements *= static_cast<double>(std::max<int64_t>(size, 1));
    if (size < 0 || elements > 0x1p40) refuse("{} is damaged: its shape is not valid", file.path());
    if (shape.rank() == kMaxRank) refuse("{} has more than {} axes", file.path(), kMaxRank);
    shape.push_back(size);
  }
  return shape;
}

std::string read_header(const InputFile& file) {
  const std::string start = file.read(kMagic.size() + 2);
  if (start.size() < kMagic.size() + 2 || !start.starts_with(kMagic))
    refuse("{} is not a .npy file", file.path());
  uint32_t bytes = 0;
  file.read(&bytes, start[kMagic.size()] == 1 ? 2 : 4);
  if (bytes > kMaxHeaderBytes)
    refuse("{} is damaged: its header claims {} bytes", file.path(), bytes);
  return file.read(bytes);
}

}  // namespace

Array read_npy(const InputFile& file) {
  const std::string header = read_header(file);
  std::string_view type = value_after(header, "descr", file).substr(1);
  type = type.substr(0, type.find_first_of("'\""));
  const auto* code = std::ranges::find(kTypeCodes, type.substr(type.empty() ? 0 : 1));
  if (code == kTypeCodes.end()) {
    refuse("{} holds elements of type '{}'; save it as floats, integers or booleans", file.path(),
           type);
  }
  const auto dtype = static_cast<DType>(code - kTypeCodes.begin());
  Shape shape = parse_shape(value_after(header, "shape", file), file);
  const size_t width = size_of(dtype);
  const size_t bytes = shape.elements() * width;
  const auto refuse_short = [&] {
    refuse("{} is truncated: a {} array {} takes {} bytes", file.path(), to_string(dtype),
           shape.to_string(), bytes);
  };
  if (file.size() > 0 && bytes > static_cast<size_t>(file.size())) refuse_short();

  Array array = Array::empty(dtype, shape);
  if (file.read(array.data, bytes) < bytes) refuse_short();
  if (type.starts_with('>')) {
    for (char* at = array.as<char>(); at < array.as<char>() + bytes; at += width)
      std::reverse(at, at + width);
  }
  if (value_after(header, "fortran_order", file).starts_with("True")) {
    std::ranges::reverse(shape);
    array.strides = dense_strides(shape);
    std::ranges::reverse(array.strides);
  }
  return array;
}

void write_npy(const ArrayView& array, OutputFile& file) {
  const size_t width = size_of(array.dtype);
  std::string header =
      fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
                  width == 1 ? '|' : '<', kTypeCodes[static_cast<size_t>(array.dtype)],
                  fmt::join(array.shape, ", "), array.shape.rank() == 1 ? "," : "");
  // The elements start on a multiple of 64 bytes.
  header.append(63 - (kMagic.size() + 4 + header.size()) % 64, ' ').push_back('\n');
  file.write(kMagic);
  file.write(
      std::string{1, 0, static_cast<char>(header.size()), static_cast<char>(header.size() >> 8)});
  file.write(header);

  const auto* data = static_cast<const char*>(array.data);
  if (array.strides == dense_strides(array.shape))
    return file.write({data, array.shape.elements() * width});
  std::string block;
  for_each_offset(array, [&](int64_t offset) {
    block.append(data + offset * static_cast<int64_t>(width), width);
    if (block.size() < BUFSIZ) return;
    file.write(block);
    block.clear();
  });
  file.write(block);
}

}  // namespace pippin::cli
