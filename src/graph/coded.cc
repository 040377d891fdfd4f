#include "graph/coded.h"

#include <cstring>

#include "base/arithmetic.h"
#include "base/half.h"

namespace pippin::graph {
namespace {

uint32_t code_at(const Coding& coding, std::string_view codes, size_t index) {
  const auto byte = [&](size_t i) -> uint32_t {
    return i < codes.size() ? static_cast<uint8_t>(codes[i]) : 0;
  };
  if (coding.bits == 8) return static_cast<uint8_t>(codes[index]);
  const size_t first = index * coding.bits / 8;
  const size_t skipped = index * coding.bits % 8;
  const uint32_t shifted =
      coding.high_bits_first ? (byte(first) << 8 | byte(first + 1)) >> (16 - coding.bits - skipped)
                             : (byte(first + 1) << 8 | byte(first)) >> skipped;
  return shifted & ((1U << coding.bits) - 1);
}

void decode_run(const Coding& coding, std::string_view codes, const float* parameters, size_t first,
                size_t last, float* values) {
  if (coding.kind == Coding::Kind::table) {
    for (size_t i = first; i < last; ++i) values[i] = parameters[code_at(coding, codes, i)];
    return;
  }
  const int32_t sign = coding.is_signed ? 1 << (coding.bits - 1) : 0;
  for (size_t i = first; i < last; ++i) {
    const int32_t code = (static_cast<int32_t>(code_at(coding, codes, i)) ^ sign) - sign;
    values[i] = static_cast<float>(code) * parameters[0] + parameters[1];
  }
}

void decode(const Coded& coded, std::span<float> values) {
  const Coding coding = coded.coding;
  if (coding.bits == 32) {
    coded.codes.copy(reinterpret_cast<char*>(values.data()), values.size_bytes());
    return;
  }
  if (coding.bits == 16) {
    for (size_t i = 0; i < values.size(); ++i) {
      uint16_t half = 0;
      std::memcpy(&half, &coded.codes[i * 2], 2);
      values[i] = half_to_float(half);
    }
    return;
  }
  const Tensor parameters = coded.parameters();
  const int64_t row_blocks = ceil_div(coding.columns, coding.block_columns);
  for (int64_t row = 0; row * coding.columns < std::ssize(values); ++row) {
    for (int64_t block = 0; block < row_blocks; ++block) {
      const int64_t index = row / coding.block_rows * row_blocks + block;
      const int64_t end = std::min((block + 1) * coding.block_columns, coding.columns);
      decode_run(coding, coded.codes, &parameters.floats()[index * coding.parameters_per_block()],
                 row * coding.columns + block * coding.block_columns, row * coding.columns + end,
                 values.data());
    }
  }
}

}  // namespace

Constant coded_constant(const Type& type, uint64_t key, Coded coded) {
  const auto shared = std::make_shared<const Coded>(std::move(coded));
  const auto read = [type, shared] {
    char* codes = const_cast<char*>(shared->codes.data());
    const std::shared_ptr<const void> lease(codes,
                                            [shared](char*) { shared->release(shared->codes); });
    if (shared->coding.bits == 32 && reinterpret_cast<uintptr_t>(codes) % alignof(float) == 0) {
      return Tensor(type, codes, lease);
    }
    Tensor tensor(type);
    decode(*shared, tensor.floats());
    return tensor;
  };
  return {type, key, read, shared};
}

}  // namespace pippin::graph
