#pragma once

#include <functional>
#include <string_view>

#include "graph/constant.h"

namespace pippin::graph {

/// How the floats of a constant follow from a row-major run of codes.
struct Coding {
  enum class Kind : uint8_t {
    floats,  ///< The codes are IEEE floats of 16 or 32 bits.
    linear,  ///< code * scale + offset. A block's parameters are those two.
    table,   ///< A block's parameters are its 2^bits entries.
  };

  Kind kind = Kind::floats;
  int bits = 32;  ///< 1 to 8, unless the codes are floats.
  bool is_signed = false;
  bool high_bits_first = false;  ///< The order in which codes fill a byte.

  /// The elements are seen as a matrix of this many columns, cut into blocks that share parameters.
  int64_t columns = 1;
  int64_t block_rows = 1;
  int64_t block_columns = 1;

  int64_t parameters_per_block() const { return kind == Kind::table ? int64_t{1} << bits : 2; }
  int64_t code_bytes(int64_t elements) const { return (elements * bits + 7) / 8; }
};

/// Gives the elements from number `first` on. It allocates nothing.
void decode(const Coding& coding, std::string_view codes, const float* parameters, int64_t first,
            std::span<float> values);

/// A constant as its file holds it, so that kernels can leave it compressed, or in the file.
struct Coded {
  Coding coding;
  std::string_view codes;  ///< At least `code_bytes`, with any alignment.
  /// Gives float32 (row blocks, column blocks, parameters per block). Empty for floats.
  std::function<Tensor()> parameters;
  /// Keeps `codes` alive. Calling it takes a part of them that was read out of the process's memory
  /// again; it allocates nothing.
  std::function<void(std::string_view part)> release;
};

/// The constant that decodes these, which must suit `type`.
Constant coded_constant(const Type& type, uint64_t key, Coded coded);

}  // namespace pippin::graph
