#include "coreml/network/weights.h"

#include <cstring>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "base/half.h"
#include "base/hash.h"

namespace pippin::coreml::network {
namespace {

using graph::Tensor;
using graph::Type;
using Decoder = std::function<void(std::span<float>)>;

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

/// Codes are packed from each byte's highest bit down.
uint32_t code_at(std::string_view codes, int bits, size_t index) {
  if (bits == 8) return static_cast<uint8_t>(codes[index]);
  const size_t byte = index * bits / 8;
  uint32_t pair = static_cast<uint32_t>(static_cast<uint8_t>(codes[byte])) << 8;
  if (byte + 1 < codes.size()) pair |= static_cast<uint8_t>(codes[byte + 1]);
  return (pair >> (16 - bits - index * bits % 8)) & ((1U << bits) - 1);
}

Decoder linear_decoder(const Message& linear, std::string_view codes, int bits, bool is_signed,
                       const Shape& shape, int channel_axis) {
  const auto scales = linear.floats(1);
  const auto biases = linear.floats(2);
  int64_t run = dense_strides(shape)[channel_axis];
  int64_t channels = shape[channel_axis];
  // Tools flatten some tensors before they quantize them.
  if (std::ssize(scales) == shape.elements()) {
    run = 1;
    channels = shape.elements();
  }
  const auto fits = [&](size_t size) {
    return size == 1 || static_cast<int64_t>(size) == channels;
  };
  require(fits(scales.size()) && (biases.empty() || fits(biases.size())),
          "quantized weights have {} scales and {} biases for {} channels", scales.size(),
          biases.size(), channels);
  return [=](std::span<float> values) {
    for (size_t start = 0, channel = 0; start < values.size(); start += run, ++channel) {
      const float scale = scales[channel % scales.size()];
      const float bias = biases.empty() ? 0 : biases[channel % biases.size()];
      for (size_t i = start; i < start + run; ++i) {
        const float code = is_signed ? static_cast<float>(static_cast<int8_t>(codes[i]))
                                     : static_cast<float>(code_at(codes, bits, i));
        values[i] = code * scale + bias;
      }
    }
  };
}

Decoder quantized_decoder(const Message& message, const Shape& shape, int channel_axis) {
  const bool is_signed = !message.text(kSigned).empty();
  const std::string_view codes = message.text(is_signed ? kSigned : kUnsigned);
  const int bits = is_signed ? 8 : bits_of(message);
  const int64_t bytes = ceil_div(shape.elements() * bits, 8);
  require(std::ssize(codes) == bytes, "weights {} of {} bits take {} bytes, but the file has {}",
          shape, bits, bytes, codes.size());
  const auto method = message.message(kQuantization).one_of(101, 102);
  require(method.has_value(), "quantized weights have neither scales nor a look-up table");
  if (method->number() == 101) {
    return linear_decoder(method->message(), codes, bits, is_signed, shape, channel_axis);
  }
  const auto table = method->message().floats(1);
  require(table.size() == size_t{1} << bits, "a look-up table for {} bits has {} entries", bits,
          table.size());
  return [=](std::span<float> values) {
    for (size_t i = 0; i < values.size(); ++i) values[i] = table[code_at(codes, bits, i)];
  };
}

Decoder decoder_for(const Message& message, const Shape& shape, int channel_axis) {
  const std::string_view halves = message.text(kHalves);
  const bool plain = !halves.empty() || count_floats(message) > 0;
  if (!plain && count_weights(message) > 0) return quantized_decoder(message, shape, channel_axis);
  require(count_weights(message) == shape.elements(),
          "weights {} need {} values, but the file has {}", shape, shape.elements(),
          count_weights(message));
  if (!halves.empty()) {
    return [halves](std::span<float> values) {
      for (size_t i = 0; i < values.size(); ++i) {
        uint16_t half = 0;
        std::memcpy(&half, &halves[i * 2], 2);
        values[i] = half_to_float(half);
      }
    };
  }
  return [message](std::span<float> values) {
    if (const auto run = message.packed(kFloats)) {
      run->copy(reinterpret_cast<char*>(values.data()), values.size_bytes());
    } else {
      std::ranges::copy(message.floats(kFloats), values.begin());
    }
  };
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
  const Type type{DType::float32, shape};
  // The file stays at one address for as long as its model can be lowered.
  const uint64_t key =
      hash_of(reinterpret_cast<uintptr_t>(message.bytes().data()), hash_bytes(shape.to_string()));
  return {type, key,
          [type, bytes = message.bytes(), file = file.shared_from_this(),
           decode = decoder_for(message, shape, channel_axis)] {
            const auto lease = file->lease(bytes);
            Tensor tensor(type);
            decode(tensor.floats());
            return tensor;
          }};
}

}  // namespace pippin::coreml::network
