// Changes one field deep inside a protobuf message and mends the lengths around it, which changes
// to raw bytes almost never do.

#include <array>
#include <protozero/pbf_writer.hpp>
#include <random>

#include "coreml/proto.h"
#include "pippin/error.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

namespace {

using pippin::coreml::Field;
using pippin::coreml::Message;
using Random = std::minstd_rand;

int64_t odd_integer(int64_t old, Random& random) {
  constexpr std::array<int64_t, 12> kEdges{0,  1,     2,         3,          5,         -1,
                                           -2, 65536, INT32_MAX, 1LL << 32U, INT64_MAX, INT64_MIN};
  if (random() % 2 == 0) return kEdges[random() % kEdges.size()];
  return static_cast<int64_t>(static_cast<uint64_t>(old) + random() % 7 - 3);
}

std::string mutate_bytes(std::string bytes, Random& random) {
  // Lists of sizes and indices are packed integers.
  if (!bytes.empty() && bytes.size() < 16 && random() % 2 == 0) {
    std::string number;
    protozero::add_varint_to_buffer(&number, odd_integer(bytes[0], random));
    return bytes.replace(random() % bytes.size(), random() % 4 == 0 ? 0 : 1, number);
  }
  const size_t size = bytes.size();
  bytes.resize(size + 32);
  bytes.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(bytes.data()), size, bytes.size()));
  return bytes;
}

void write(protozero::pbf_writer& writer, uint32_t number, const Field& field) {
  switch (field.wire()) {
    case Field::Wire::varint:
      return writer.add_int64(number, field.integer());
    case Field::Wire::fixed32:
      return writer.add_float(number, field.float32());
    case Field::Wire::fixed64:
      return writer.add_double(number, field.float64());
    default:
      return writer.add_bytes(number, field.text().data(), field.text().size());
  }
}

std::string mutate(std::string_view bytes, Random& random, bool top) {
  std::vector<Field> fields;
  try {
    Message(bytes).for_each([&](const Field& field) { fields.push_back(field); });
  } catch (const pippin::Error&) {
    fields.clear();
  }
  if (fields.empty() || (!top && random() % 24 == 0))
    return mutate_bytes(std::string(bytes), random);
  const Field* chosen = &fields[random() % fields.size()];
  std::string result;
  protozero::pbf_writer writer(result);
  for (const Field& field : fields) {
    const uint32_t number = field.number();
    const auto action = top ? 3 : random() % 24;
    if (&field != chosen) {
      write(writer, number, field);
    } else if (action < 2) {
      for (size_t i = 0; i < action * 2; ++i) write(writer, number, field);  // Dropped or doubled.
    } else if (action == 2) {
      write(writer, std::min<uint32_t>(number, 9000) + (random() % 2 == 0 ? 1 : 5), field);
    } else if (field.wire() == Field::Wire::bytes) {
      writer.add_bytes(number, mutate(field.text(), random, false));
    } else if (field.wire() == Field::Wire::varint) {
      writer.add_int64(number, odd_integer(field.integer(), random));
    } else {
      const uint64_t bits = random() % 2 == 0 ? ~uint64_t{0} : uint64_t{random()} * random() * 4;
      write(writer, number, {number, field.wire(), bits, {}});
    }
  }
  return result;
}

}  // namespace

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size,
                                          unsigned int seed) {
  Random random(seed);
  const std::string result = mutate({reinterpret_cast<const char*>(data), size}, random, true);
  return result.size() > max_size ? size : result.copy(reinterpret_cast<char*>(data), max_size);
}
