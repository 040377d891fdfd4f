// Changes that leave an input well formed, which changes to raw bytes almost never do: one field
// deep inside a protobuf message, or one word of a text.

#include <array>
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>
#include <random>

#include "files.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

namespace pippin::fuzz {
namespace {

using protozero::pbf_wire_type;
using Text = std::string_view;

struct Field {
  uint32_t number = 0;
  pbf_wire_type wire = pbf_wire_type::varint;
  uint64_t bits = 0;
  Text bytes;
};

/// None if the bytes are no message.
std::vector<Field> fields_of(Text bytes) try {
  std::vector<Field> fields;
  for (protozero::pbf_reader reader(bytes.data(), bytes.size()); reader.next();) {
    Field& field = fields.emplace_back(Field{reader.tag(), reader.wire_type()});
    if (field.wire == pbf_wire_type::length_delimited) {
      const protozero::data_view view = reader.get_view();
      field.bytes = {view.data(), view.size()};
    } else {
      field.bits = field.wire == pbf_wire_type::varint    ? reader.get_uint64()
                   : field.wire == pbf_wire_type::fixed32 ? reader.get_fixed32()
                                                          : reader.get_fixed64();
    }
  }
  return fields;
} catch (const protozero::exception&) {
  return {};
}

std::string bytes_of(const std::vector<Field>& fields) {
  std::string bytes;
  protozero::pbf_writer writer(bytes);
  for (const auto& [number, wire, bits, content] : fields) {
    if (wire == pbf_wire_type::varint) writer.add_uint64(number, bits);
    if (wire == pbf_wire_type::fixed32) writer.add_fixed32(number, static_cast<uint32_t>(bits));
    if (wire == pbf_wire_type::fixed64) writer.add_fixed64(number, bits);
    if (wire == pbf_wire_type::length_delimited) {
      writer.add_bytes(number, content.data(), content.size());
    }
  }
  return bytes;
}

/// Changes one thing in an input, or brings one over from a donor, which may be the input itself.
class Mutator {
 public:
  Mutator(unsigned int seed, bool grafts) : random_(seed), grafts_(grafts) {}

  std::string files(Text bytes, Text donor) {
    std::vector<Field> fields = fields_of(bytes);
    if (fields.empty()) return std::string(bytes);
    // The model itself comes first.
    Field& file = one_in(6) ? pick(fields) : fields.front();
    const Text other = counterpart(file, donor).bytes;
    const std::string changed = file.number == kProgramText || file.number == kExpression
                                    ? text(file.bytes, other)
                                : file.number == kArchive ? archive(file.bytes)
                                                          : message(file.bytes, other);
    file.bytes = changed;
    return bytes_of(fields);
  }

 private:
  size_t below(size_t count) { return count == 0 ? 0 : random_() % count; }
  bool one_in(size_t count) { return below(count) == 0; }
  template <class List>
  auto pick(List& list) -> decltype(list[0]) {
    return list[below(list.size())];
  }

  int64_t integer(uint64_t old) {
    constexpr std::array<int64_t, 16> kEdges{
        0,  1,  2,     3,         4,         8,         17,        33,
        -1, -2, 65536, INT32_MAX, INT32_MIN, 1LL << 32, INT64_MAX, INT64_MIN};
    return one_in(2) ? pick(kEdges) : static_cast<int64_t>(old + below(7) - 3);
  }

  static std::string raw(Text bytes) {
    std::string result(bytes);
    result.resize(bytes.size() + 32);
    result.resize(
        LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(result.data()), bytes.size(), result.size()));
    return result;
  }

  /// A zip archive is full of offsets, so most changes keep its length.
  std::string archive(Text bytes) {
    if (bytes.size() < 8 || one_in(8)) return raw(bytes);
    const size_t at = below(bytes.size() - 7);
    std::string part = raw(bytes.substr(at, 8));
    part.resize(8);
    return std::string(bytes).replace(at, 8, part);
  }

  /// Lists of sizes and indices are packed integers.
  std::string leaf(Text bytes) {
    if (bytes.size() > 32 || one_in(3)) return raw(bytes);
    const size_t at = below(bytes.size());
    std::string number;
    if (!one_in(8))
      protozero::add_varint_to_buffer(&number, integer(bytes.empty() ? 0 : bytes[at]));
    return std::string(bytes).replace(at, one_in(6) ? 0 : 1, number);
  }

  /// One of the donor's fields with the same number and type, or else `field` itself.
  Field counterpart(const Field& field, Text donor) {
    std::vector<Field> alike = fields_of(donor);
    std::erase_if(alike, [&](auto& f) { return f.number != field.number || f.wire != field.wire; });
    return alike.empty() ? field : pick(alike);
  }

  /// Larger fields hold more to change.
  size_t choose(const std::vector<Field>& fields) {
    std::vector<double> weights;
    for (const Field& field : fields)
      weights.push_back(std::min<size_t>(field.bytes.size(), 300) + 4);
    return std::discrete_distribution<size_t>(weights.begin(), weights.end())(random_);
  }

  std::string message(Text bytes, Text donor) {
    std::vector<Field> fields = fields_of(bytes);
    if (fields.empty() || one_in(100)) return grafts_ ? std::string(donor) : leaf(bytes);
    const auto field = fields.begin() + choose(fields);
    std::string inner;
    if (one_in(grafts_ ? 5 : 14)) {
      grafts_ ? graft(fields, field, donor) : rearrange(fields, field);
    } else if (field->wire == pbf_wire_type::length_delimited) {
      inner = message(field->bytes, counterpart(*field, donor).bytes);
      field->bytes = inner;
    } else if (field->wire == pbf_wire_type::varint) {
      field->bits = integer(field->bits);
    } else {
      field->bits = one_in(2) ? 0 - below(2) : random_();
    }
    return bytes_of(fields);
  }

  void graft(std::vector<Field>& fields, std::vector<Field>::iterator field, Text donor) {
    const std::vector<Field> given = fields_of(donor);
    if (given.empty()) return;
    if (one_in(2)) {
      *field = counterpart(*field, donor);
    } else {
      fields.insert(one_in(2) ? field : fields.end(), given[choose(given)]);
    }
  }

  void rearrange(std::vector<Field>& fields, std::vector<Field>::iterator field) {
    switch (below(5)) {
      case 0:
        fields.erase(field);
        break;
      case 1:
        fields.insert(field, Field(*field));
        break;
      case 2:
        field->number =
            std::clamp<int64_t>(field->number + (below(7) - 3) * (one_in(2) ? 1 : 5), 1, 9000);
        break;
      default:
        // A field that holds its default isn't written, so no other change could set it.
        fields.push_back({static_cast<uint32_t>(1 + below(one_in(2) ? 8 : 110)),
                          pbf_wire_type::varint, static_cast<uint64_t>(integer(1))});
    }
  }

  /// The run of `letters`, or of all others, around some place in the text.
  Text run_of(Text text, Text letters, bool inside) {
    const auto belongs = [&](char letter) {
      return (letters.find(letter) != Text::npos) == inside;
    };
    size_t first = below(text.size());
    while (first < text.size() && !belongs(text[first])) ++first;
    size_t end = first;
    while (end < text.size() && belongs(text[end])) ++end;
    while (first > 0 && belongs(text[first - 1])) --first;
    return text.substr(first, end - first);
  }

  std::string text(Text text, Text donor) {
    const auto replaced = [&](Text part, Text with) {
      return std::string(text).replace(part.data() - text.data(), part.size(), with);
    };
    if (!grafts_ && one_in(5)) return raw(text);
    if (!grafts_ && !one_in(3)) {
      const Text digits = run_of(text, "-0123456789", true);
      return replaced(digits, std::to_string(integer(digits.empty() ? 0 : digits.back() - '0')));
    }
    constexpr std::array<Text, 4> kBounds{" \n,;=()[]<>", "()", ",()", "\n"};
    const Text bounds = pick(kBounds);
    const Text part = run_of(text, bounds, false);
    return replaced(bounds == "\n" && one_in(2) ? part.substr(0, 0) : part,
                    run_of(donor, bounds, false));
  }

  std::mt19937_64 random_;
  bool grafts_;
};

Text text_of(const uint8_t* data, size_t size) {
  return {reinterpret_cast<const char*>(data), size};
}

}  // namespace
}  // namespace pippin::fuzz

using pippin::fuzz::Mutator;
using pippin::fuzz::text_of;

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size,
                                          unsigned int seed) {
  const std::string result =
      Mutator(seed, seed % 8 == 0).files(text_of(data, size), text_of(data, size));
  return result.size() > max_size ? size : result.copy(reinterpret_cast<char*>(data), max_size);
}

extern "C" size_t LLVMFuzzerCustomCrossOver(const uint8_t* data, size_t size, const uint8_t* donor,
                                            size_t donor_size, uint8_t* out, size_t max_size,
                                            unsigned int seed) {
  // libFuzzer would cross as often as it mutates, and most crosses are refused.
  if (seed % 2 == 0) return 0;
  const std::string result =
      Mutator(seed, true).files(text_of(data, size), text_of(donor, donor_size));
  return result.size() > max_size ? 0 : result.copy(reinterpret_cast<char*>(out), max_size);
}
