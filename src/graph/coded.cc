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
                std::span<float> values) {
  const int32_t sign = coding.is_signed ? 1 << (coding.bits - 1) : 0;
  for (float& value : values) {
    const auto code = static_cast<int32_t>(code_at(coding, codes, first++));
    value = coding.kind == Coding::Kind::table
                ? parameters[code]
                : static_cast<float>((code ^ sign) - sign) * parameters[0] + parameters[1];
  }
}

// In runs of a fixed length, which the compiler vectorizes.
void widen_halves(const char* codes, std::span<float> values) {
  std::array<uint16_t, 16> run{};
  size_t done = 0;
  for (; done + run.size() <= values.size(); done += run.size()) {
    std::memcpy(run.data(), codes + 2 * done, sizeof(run));
    for (size_t i = 0; i < run.size(); ++i) values[done + i] = half_to_float(run[i]);
  }
  std::memcpy(run.data(), codes + 2 * done, 2 * (values.size() - done));
  for (size_t i = done; i < values.size(); ++i) values[i] = half_to_float(run[i - done]);
}

}  // namespace

void decode(const Coding& coding, std::string_view codes, const float* parameters, int64_t first,
            std::span<float> values) {
  if (values.empty()) return;
  if (coding.bits == 16) return widen_halves(codes.data() + 2 * first, values);
  if (coding.bits == 32) {
    std::memcpy(values.data(), codes.data() + 4 * first, values.size_bytes());
    return;
  }
  const int64_t blocks_per_row = ceil_div(coding.columns, coding.block_columns);
  while (!values.empty()) {
    const auto [row, column] = std::div(first, coding.columns);
    const int64_t block = column / coding.block_columns;
    const int64_t end = std::min((block + 1) * coding.block_columns, coding.columns);
    const int64_t count = std::min(end - column, std::ssize(values));
    const int64_t index = row / coding.block_rows * blocks_per_row + block;
    decode_run(coding, codes, parameters + index * coding.parameters_per_block(), first,
               values.first(count));
    first += count;
    values = values.subspan(count);
  }
}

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
    const Tensor parameters = shared->parameters ? shared->parameters() : Tensor();
    decode(shared->coding, shared->codes, parameters.floats().data(), 0, tensor.floats());
    return tensor;
  };
  return {type, key, read, shared};
}

}  // namespace pippin::graph
