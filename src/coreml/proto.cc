#include "coreml/proto.h"

#include <bit>
#include <cstring>
#include <protozero/pbf_reader.hpp>

#include "base/fail.h"

namespace pippin::coreml {
namespace {

static_assert(std::endian::native == std::endian::little, "numbers are read in place");

[[noreturn]] void refuse_bytes() { fail("the file is cut short or damaged"); }

Field read_field(protozero::pbf_reader& reader) {
  const uint32_t number = reader.tag();
  switch (reader.wire_type()) {
    case protozero::pbf_wire_type::varint:
      return {number, Field::Wire::varint, reader.get_uint64(), {}};
    case protozero::pbf_wire_type::fixed32:
      return {number, Field::Wire::fixed32, reader.get_fixed32(), {}};
    case protozero::pbf_wire_type::fixed64:
      return {number, Field::Wire::fixed64, reader.get_fixed64(), {}};
    default:
      const protozero::data_view view = reader.get_view();
      return {number, Field::Wire::bytes, 0, {view.data(), view.size()}};
  }
}

template <class Visit>
void scan(std::string_view bytes, uint32_t first, uint32_t last, const Visit& visit) {
  try {
    protozero::pbf_reader reader(bytes.data(), bytes.size());
    while (reader.next()) {
      if (reader.tag() < first || reader.tag() > last) {
        reader.skip();
      } else {
        visit(read_field(reader));
      }
    }
  } catch (const protozero::exception&) {
    refuse_bytes();
  }
}

template <class T>
std::vector<T> read_reals(std::string_view bytes, uint32_t number, T (Field::*single)() const) {
  std::vector<T> result;
  scan(bytes, number, number, [&](const Field& field) {
    if (field.wire() != Field::Wire::bytes) return result.push_back((field.*single)());
    const std::string_view run = field.text();
    if (run.size() % sizeof(T) != 0) refuse_bytes();
    if (run.empty()) return;
    const size_t start = result.size();
    result.resize(start + run.size() / sizeof(T));
    std::memcpy(result.data() + start, run.data(), run.size());
  });
  return result;
}

}  // namespace

void Field::expect(Wire wire) const {
  require(wire_ == wire, "the file is damaged: field {} has the wrong type", number_);
}

int64_t Field::integer() const {
  expect(Wire::varint);
  return static_cast<int64_t>(bits_);
}

float Field::float32() const {
  expect(Wire::fixed32);
  return std::bit_cast<float>(static_cast<uint32_t>(bits_));
}

double Field::float64() const {
  expect(Wire::fixed64);
  return std::bit_cast<double>(bits_);
}

std::string_view Field::text() const {
  expect(Wire::bytes);
  return bytes_;
}

Message Field::message() const { return Message(text()); }

void Message::for_each(FunctionRef<void(const Field&)> visit) const {
  scan(bytes_, 0, UINT32_MAX, visit);
}

std::optional<Field> Message::one_of(uint32_t first, uint32_t last) const {
  std::optional<Field> found;
  scan(bytes_, first, last, [&](const Field& field) { found = field; });
  return found;
}

int64_t Message::integer(uint32_t number) const {
  const auto field = find(number);
  return field ? field->integer() : 0;
}

int Message::choice(uint32_t number, std::string_view what, size_t count) const {
  const int64_t value = integer(number);
  require<UnsupportedError>(static_cast<uint64_t>(value) < count, "{} {} is unknown", what, value);
  return static_cast<int>(value);
}

float Message::float32(uint32_t number) const {
  const auto field = find(number);
  return field ? field->float32() : 0;
}

double Message::float64(uint32_t number) const {
  const auto field = find(number);
  return field ? field->float64() : 0;
}

std::string_view Message::text(uint32_t number) const {
  const auto field = find(number);
  return field ? field->text() : std::string_view();
}

Message Message::message(uint32_t number) const { return Message(text(number)); }

std::vector<int64_t> Message::integers(uint32_t number) const {
  std::vector<int64_t> result;
  scan(bytes_, number, number, [&](const Field& field) {
    if (field.wire() != Field::Wire::bytes) return result.push_back(field.integer());
    const std::string_view run = field.text();
    const char* const end = run.data() + run.size();
    for (const char* next = run.data(); next != end;) {
      result.push_back(static_cast<int64_t>(protozero::decode_varint(&next, end)));
    }
  });
  return result;
}

std::vector<float> Message::floats(uint32_t number) const {
  return read_reals(bytes_, number, &Field::float32);
}

std::vector<double> Message::doubles(uint32_t number) const {
  return read_reals(bytes_, number, &Field::float64);
}

std::vector<std::string_view> Message::texts(uint32_t number) const {
  std::vector<std::string_view> result;
  scan(bytes_, number, number, [&](const Field& field) { result.push_back(field.text()); });
  return result;
}

std::vector<Message> Message::messages(uint32_t number) const {
  return messages(number, INT64_MAX, "entries");
}

std::vector<Message> Message::messages(uint32_t number, int64_t limit,
                                       std::string_view what) const {
  std::vector<Message> result;
  scan(bytes_, number, number, [&](const Field& field) {
    require(std::ssize(result) < limit, "the model is past the limit of {} {}", limit, what);
    result.push_back(field.message());
  });
  return result;
}

std::optional<std::string_view> Message::packed(uint32_t number) const {
  std::string_view run;
  bool single_run = true;
  scan(bytes_, number, number, [&](const Field& field) {
    single_run = single_run && run.empty() && field.wire() == Field::Wire::bytes;
    if (single_run) run = field.text();
  });
  return single_run ? std::optional(run) : std::nullopt;
}

std::vector<std::pair<std::string_view, Message>> Message::map(uint32_t number) const {
  std::vector<std::pair<std::string_view, Message>> result;
  for (const Message& entry : messages(number)) {
    result.emplace_back(entry.text(1), entry.message(2));
  }
  return result;
}

}  // namespace pippin::coreml
