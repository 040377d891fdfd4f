#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "base/function_ref.h"

namespace pippin::coreml {

class Message;

/// One field as it stands in the file. Asking for the wrong type throws `ModelError`.
class Field {
 public:
  enum class Wire : uint8_t { varint, fixed32, fixed64, bytes };

  Field(uint32_t number, Wire wire, uint64_t bits, std::string_view bytes)
      : number_(number), wire_(wire), bits_(bits), bytes_(bytes) {}

  uint32_t number() const { return number_; }
  Wire wire() const { return wire_; }

  /// Any varint type. A uint64 above 2^63 comes out negative, so check sizes for that.
  int64_t integer() const;
  float float32() const;
  double float64() const;
  /// A string or bytes.
  std::string_view text() const;
  Message message() const;

 private:
  void expect(Wire wire) const;

  uint32_t number_;
  Wire wire_;
  uint64_t bits_;
  std::string_view bytes_;
};

/// A view of one protobuf message, whose fields are asked for by number. It copies and owns
/// nothing; damaged bytes throw `ModelError`. Each question scans the message's own fields, so ask
/// a long message once, outside loops. Absent fields are zero or empty, and the last value wins.
class Message {
 public:
  Message() = default;
  explicit Message(std::string_view bytes) : bytes_(bytes) {}

  std::string_view bytes() const { return bytes_; }

  void for_each(FunctionRef<void(const Field&)> visit) const;

  std::optional<Field> find(uint32_t number) const { return one_of(number, number); }
  /// The member that is set, of a oneof whose numbers lie in [first, last].
  std::optional<Field> one_of(uint32_t first, uint32_t last) const;
  bool has(uint32_t number) const { return find(number).has_value(); }

  int64_t integer(uint32_t number) const;
  bool flag(uint32_t number) const { return integer(number) != 0; }
  /// An enumeration with the values [0, count). Another throws `UnsupportedError`, calling it
  /// `what`.
  int choice(uint32_t number, std::string_view what, size_t count) const;
  float float32(uint32_t number) const;
  double float64(uint32_t number) const;
  std::string_view text(uint32_t number) const;
  Message message(uint32_t number) const;

  // Repeated fields, packed or not.
  std::vector<int64_t> integers(uint32_t number) const;
  std::vector<float> floats(uint32_t number) const;
  std::vector<double> doubles(uint32_t number) const;
  std::vector<std::string_view> texts(uint32_t number) const;
  std::vector<Message> messages(uint32_t number) const;
  /// Refuses more than `limit` of them, calling them `what`.
  std::vector<Message> messages(uint32_t number, int64_t limit, std::string_view what) const;

  /// The little-endian bytes of a repeated float or double, in place and maybe unaligned. Absent if
  /// they aren't packed in one run, as writers are free to do; `floats` and `doubles` read those.
  std::optional<std::string_view> packed(uint32_t number) const;

  /// A map from strings to messages, in the file's order. Other maps are `messages` whose key is
  /// field 1 and whose value is field 2.
  std::vector<std::pair<std::string_view, Message>> map(uint32_t number) const;

 private:
  std::string_view bytes_;
};

}  // namespace pippin::coreml
