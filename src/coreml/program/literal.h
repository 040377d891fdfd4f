#pragma once

#include <string>
#include <vector>
#include "coreml/source.h"
#include "graph/constant.h"

namespace pippin::coreml::program {

/// How ML Program stores one element.
struct Element {
  enum class Coding : uint8_t { ieee, bfloat, signed_integer, unsigned_integer, text };

  std::string_view name;  ///< In `model.mil`.
  int code;               ///< In the protobuf.
  Coding coding;
  int bits;
  DType dtype;  ///< The nearest that a graph has.
};

/// Null for a type that pippin doesn't know.
const Element* find_element(std::string_view name);
const Element* find_element(int64_t code);

/// A constant as the file has it: packed in `bytes`, or spelled out in one of the vectors. A list
/// of scalars is a literal of one axis.
struct Literal {
  const Element* element = nullptr;  ///< Null for tuples, dictionaries and unknown types.
  Shape shape;
  std::string_view bytes;
  std::shared_ptr<const Bytes> file;  ///< Holds `bytes`.
  std::vector<int64_t> integers;
  std::vector<double> floats;
  std::vector<std::string> strings;
  uint64_t key = 0;  ///< No other literal in the process has it.

  bool is_text() const { return element != nullptr && element->coding == Element::Coding::text; }
  graph::Type type() const { return {element->dtype, shape}; }

  /// Finds the bytes in a weight file, from the offset of their header.
  void find_in(const Source& source, std::string_view path, int64_t offset);
  /// Checks that the elements fill the shape, and sets the key.
  void finish();
};

using LiteralPointer = std::shared_ptr<const Literal>;

graph::Constant to_constant(const LiteralPointer& literal);

/// Field number `index` of `bits` bits, at most 8, packed from each byte's low end.
inline int32_t bit_field(std::string_view bytes, int64_t index, int bits) {
  const int64_t first = index * bits;
  int32_t window = static_cast<uint8_t>(bytes[first / 8]);
  if (first % 8 + bits > 8) window |= static_cast<uint8_t>(bytes[first / 8 + 1]) << 8;
  return (window >> (first % 8)) & ((1 << bits) - 1);
}

}  // namespace pippin::coreml::program
