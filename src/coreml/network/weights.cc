#include "coreml/network/weights.h"

#include "base/fail.h"
#include "base/hash.h"
#include "graph/coded.h"

namespace pippin::coreml::network {
namespace {

using graph::Coded;
using graph::Coding;
using graph::Tensor;

enum : uint32_t { kFloats = 1, kHalves = 2, kUnsigned = 30, kSigned = 31, kQuantization = 40 };

int64_t count_floats(const Message& message) {
  const auto run = message.packed(kFloats);
  return run ? std::ssize(*run) / 4 : std::ssize(message.floats(kFloats));
}

int bits_of(const Message& message) {
  const int64_t bits = message.message(kQuantization).integer(1);
  require(bits >= 1 && bits <= 8, "weights are quantized to {} bits; it must be 1 to 8", bits);
  return static_cast<int>(bits);
}

Tensor tensor_of(const Shape& shape, const std::vector<float>& values) {
  Tensor tensor({DType::float32, shape});
  std::ranges::copy(values, tensor.floats().begin());
  return tensor;
}

void set_table(Coded& coded, const Message& table) {
  Coding& coding = coded.coding;
  coding.kind = Coding::Kind::table;
  coding.is_signed = false;
  const int64_t entries = count_floats(table);
  require(entries == coding.parameters_per_block(), "a look-up table for {} bits has {} entries",
          coding.bits, entries);
  coded.parameters = [tensor = tensor_of({1, 1, entries}, table.floats(1))] { return tensor; };
}

void set_scales(Coded& coded, const Message& linear, const Shape& shape, int channel_axis) {
  Coding& coding = coded.coding;
  coding.kind = Coding::Kind::linear;
  const int64_t scales = count_floats(linear);
  const int64_t biases = std::ssize(linear.floats(2));
  // Tools flatten some tensors before they quantize them.
  const bool flattened = scales == shape.elements();
  const int64_t channels = flattened ? scales : shape[channel_axis];
  require((scales == 1 || scales == channels) && (biases <= 1 || biases == channels),
          "quantized weights have {} scales and {} biases for {} channels", scales, biases,
          channels);
  int64_t blocks = 1;
  if (std::max(scales, biases) > 1) {
    coding.columns = coding.block_columns = flattened ? 1 : dense_strides(shape)[channel_axis];
    coding.block_rows = 1;
    blocks = shape.elements() / coding.columns;
  }
  coded.parameters = [linear, blocks] {
    const auto scale = linear.floats(1);
    const auto bias = linear.floats(2);
    Tensor result({DType::float32, {blocks, 1, 2}});
    for (int64_t i = 0; i < blocks; ++i) {
      result.floats()[2 * i] = scale[i % scale.size()];
      result.floats()[2 * i + 1] = bias.empty() ? 0 : bias[i % bias.size()];
    }
    return result;
  };
}

Coded quantized(const Message& message, const Shape& shape, int channel_axis) {
  const bool is_signed = !message.text(kSigned).empty();
  const int64_t columns = dense_strides(shape)[0];
  Coded coded{{.bits = is_signed ? 8 : bits_of(message),
               .is_signed = is_signed,
               .high_bits_first = true,
               .columns = columns,
               .block_rows = shape[0],
               .block_columns = columns},
              message.text(is_signed ? kSigned : kUnsigned)};
  const int64_t bytes = coded.coding.code_bytes(shape.elements());
  require(std::ssize(coded.codes) == bytes,
          "weights {} of {} bits take {} bytes, but the file has {}", shape, coded.coding.bits,
          bytes, coded.codes.size());
  const auto method = message.message(kQuantization).one_of(101, 102);
  require(method.has_value(), "quantized weights have neither scales nor a look-up table");
  if (method->number() == 101) {
    set_scales(coded, method->message(), shape, channel_axis);
  } else {
    set_table(coded, method->message());
  }
  return coded;
}

}  // namespace

int64_t count_weights(const Message& message) {
  if (const auto halves = message.text(kHalves); !halves.empty()) return std::ssize(halves) / 2;
  if (const int64_t floats = count_floats(message); floats > 0) return floats;
  if (const auto codes = message.text(kSigned); !codes.empty()) return std::ssize(codes);
  const auto codes = message.text(kUnsigned);
  return codes.empty() ? 0 : std::ssize(codes) * 8 / bits_of(message);
}

graph::Constant read_weights(const Bytes& file, const Message& message, const Shape& shape,
                             int channel_axis) {
  const std::string_view halves = message.text(kHalves);
  const int64_t count = count_weights(message);
  Coded coded;
  if (halves.empty() && count_floats(message) == 0 && count > 0) {
    coded = quantized(message, shape, channel_axis);
  } else {
    require(count == shape.elements(), "weights {} need {} values, but the file has {}", shape,
            shape.elements(), count);
    const auto run = halves.empty() ? message.packed(kFloats) : halves;
    if (!run || count == 0) {
      return graph::Constant(count == 0 ? Tensor({DType::float32, shape})
                                        : tensor_of(shape, message.floats(kFloats)));
    }
    coded = {{.bits = halves.empty() ? 32 : 16}, *run};
  }
  coded.release = file.releaser();
  // The file stays at one address for as long as its model can be lowered.
  const uint64_t key =
      hash_of(reinterpret_cast<uintptr_t>(message.bytes().data()), hash_bytes(shape.to_string()));
  return graph::coded_constant({DType::float32, shape}, key, std::move(coded));
}

}  // namespace pippin::coreml::network
