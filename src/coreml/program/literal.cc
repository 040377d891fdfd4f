#include "coreml/program/literal.h"

#include <atomic>
#include <cmath>
#include <cstring>
#include "base/arithmetic.h"
#include "base/fail.h"
#include "base/hash.h"
#include "graph/coded.h"

namespace pippin::coreml::program {
namespace {

using enum Element::Coding;
using graph::Tensor;

constexpr auto kElements = std::to_array<Element>({
    {"bool", 1, unsigned_integer, 8, DType::boolean},
    {"string", 2, text, 8, DType::uint8},
    {"fp16", 10, ieee, 16, DType::float16},
    {"fp32", 11, ieee, 32, DType::float32},
    {"fp64", 12, ieee, 64, DType::float32},
    {"bf16", 13, bfloat, 16, DType::float32},
    {"int8", 21, signed_integer, 8, DType::int8},
    {"int16", 22, signed_integer, 16, DType::int16},
    {"int32", 23, signed_integer, 32, DType::int32},
    {"int64", 24, signed_integer, 64, DType::int32},
    {"int4", 25, signed_integer, 4, DType::int8},
    {"uint8", 31, unsigned_integer, 8, DType::uint8},
    {"uint16", 32, unsigned_integer, 16, DType::uint16},
    {"uint32", 33, unsigned_integer, 32, DType::int32},
    {"uint64", 34, unsigned_integer, 64, DType::int32},
    {"uint4", 35, unsigned_integer, 4, DType::uint8},
    {"uint2", 36, unsigned_integer, 2, DType::uint8},
    {"uint1", 37, unsigned_integer, 1, DType::uint8},
    {"uint6", 38, unsigned_integer, 6, DType::uint8},
    {"uint3", 39, unsigned_integer, 3, DType::uint8},
});

template <class T>
T load(std::string_view bytes, int64_t index) {
  T value;
  std::memcpy(&value, bytes.data() + index * sizeof(T), sizeof(T));
  return value;
}

double wide_element(const Element& element, std::string_view bytes, int64_t i) {
  if (element.coding == bfloat)
    return std::bit_cast<float>(uint32_t{load<uint16_t>(bytes, i)} << 16);
  if (element.coding == ieee) return load<double>(bytes, i);
  if (element.bits == 64) return static_cast<double>(load<int64_t>(bytes, i));
  if (element.coding == signed_integer)
    return element.bits == 16 ? load<int16_t>(bytes, i) : load<int32_t>(bytes, i);
  return element.bits == 16 ? load<uint16_t>(bytes, i) : load<uint32_t>(bytes, i);
}

void decode(const Element& element, std::string_view bytes, const Tensor& tensor) {
  const int64_t size = tensor.size();
  if (element.dtype == DType::boolean) {
    for (int64_t i = 0; i < size; ++i) tensor.set(i, bytes[i] == 0 ? 0 : 1);
  } else if (element.bits <= 8) {
    const int32_t sign = element.coding == signed_integer ? 1 << (element.bits - 1) : 0;
    const std::span<int32_t> integers = tensor.integers();
    for (int64_t i = 0; i < size; ++i)
      integers[i] = (bit_field(bytes, i, element.bits) ^ sign) - sign;
  } else {
    for (int64_t i = 0; i < size; ++i) tensor.set(i, wide_element(element, bytes, i));
  }
}

Tensor read(const Literal& literal) {
  Tensor tensor(literal.type());
  if (!literal.bytes.empty()) {
    const std::shared_ptr<const void> lease = literal.file->lease(literal.bytes);
    decode(*literal.element, literal.bytes, tensor);
    return tensor;
  }
  for (int64_t i = 0; i < std::ssize(literal.integers); ++i)
    tensor.set(i, static_cast<double>(literal.integers[i]));
  for (int64_t i = 0; i < std::ssize(literal.floats); ++i) tensor.set(i, literal.floats[i]);
  return tensor;
}

}  // namespace

const Element* find_element(std::string_view name) {
  const auto* found = std::ranges::find(kElements, name, &Element::name);
  return found == kElements.end() ? nullptr : found;
}

const Element* find_element(int64_t code) {
  const auto* found = std::ranges::find(kElements, code, &Element::code);
  return found == kElements.end() ? nullptr : found;
}

void Literal::find_in(const Source& source, std::string_view path, int64_t offset) {
  // A header is a 32-bit mark and a type, then the data's 64-bit size and offset.
  constexpr int64_t kHeaderBytes = 24;
  constexpr uint32_t kMark = 0xDEADBEEF;
  file = source.open(path);
  const std::string_view all = file->view();
  require(offset >= 0 && offset <= std::ssize(all) - kHeaderBytes,
          "'{}' is cut short: it has {} bytes, and weights should begin at {}", path, all.size(),
          offset);
  const std::string_view header = all.substr(offset);
  require(load<uint32_t>(header, 0) == kMark,
          "'{}' has no weights at byte {}; is it this model's file?", path, offset);
  const auto size = load<uint64_t>(header, 1);
  const auto first = load<uint64_t>(header, 2);
  require(first <= all.size() && size <= all.size() - first,
          "'{}' is cut short: it has {} bytes, and {} bytes of weights should begin at {}", path,
          all.size(), size, first);
  bytes = all.substr(first, size);
}

void Literal::finish() {
  static std::atomic<uint64_t> serial;
  key = hash_of(hash_bytes("literal"), serial++);
  if (element == nullptr) return;
  double count = 1;
  for (const int64_t size : shape)
    count *= size < 0 ? HUGE_VAL : static_cast<double>(std::max<int64_t>(size, 1));
  require(count <= graph::kMaxElements, "a constant has the impossible shape {}", shape);
  const int64_t size = shape.elements();
  if (!bytes.empty() && !is_text()) {
    require(std::ssize(bytes) == ceil_div(size * element->bits, 8),
            "a {} constant of shape {} has {} bytes", element->name, shape, bytes.size());
    return;
  }
  const size_t given = is_text() ? strings.size() : std::max(integers.size(), floats.size());
  require(static_cast<int64_t>(given) == size, "a {} constant of shape {} has {} values",
          element->name, shape, given);
}

graph::Constant to_constant(const LiteralPointer& literal) {
  require<UnsupportedError>(literal->element != nullptr && !literal->is_text(),
                            "expected a tensor of numbers, got a constant of another type");
  const Element& element = *literal->element;
  if (element.coding == ieee && element.bits <= 32 && !literal->bytes.empty()) {
    return graph::coded_constant(
        literal->type(), literal->key,
        {{.bits = element.bits}, literal->bytes, {}, literal->file->releaser()});
  }
  return {literal->type(), literal->key, [literal] { return read(*literal); }};
}

}  // namespace pippin::coreml::program
