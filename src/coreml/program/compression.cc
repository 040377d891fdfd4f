#include <bit>
#include "base/hash.h"
#include "coreml/program/call.h"
#include "graph/coded.h"
#include "ops/rules.h"

namespace pippin::coreml::program {
namespace {

using namespace ops;
using graph::Constant;

// Compressed weights are recipes of their own, each one pass over the elements: built from
// primitives they would take several, and several times the memory.

Constant constant_of(Call& c, ValueId id) {
  require(c.b.is_constant(id), "its arguments must be constants");
  return c.b.graph().values[id].constant.value();
}

ValueId recipe(Call& c, const Type& type, const std::vector<ValueId>& inputs,
               std::function<void(const std::vector<Tensor>&, const Tensor&)> fill,
               int variant = 0) {
  std::vector<Constant> constants;
  uint64_t key =
      hash_of(hash_bytes(c.operation.type + type.shape.to_string()), type.dtype, variant);
  for (const ValueId input : inputs)
    key = hash_of(key, constants.emplace_back(constant_of(c, input)).key());
  return c.b.constant(Constant(type, key, [type, constants, fill = std::move(fill)] {
    std::vector<Tensor> tensors;
    tensors.reserve(constants.size());
    for (const Constant& constant : constants) tensors.push_back(constant.read());
    Tensor result(type);
    fill(tensors, result);
    return result;
  }));
}

void expect_blocks(const Shape& shape, const Shape& blocks) {
  require(std::ranges::equal(
              shape, blocks,
              [](int64_t size, int64_t count) { return count > 0 && size % count == 0; }) &&
              shape.rank() > 0,
          "the shape {} doesn't divide into {} blocks", shape, blocks);
}

// Calls `body(first, last, block)` for runs of the elements of `shape` that lie in one block.
void for_each_run(const Shape& shape, const Shape& blocks,
                  FunctionRef<void(int64_t, int64_t, int64_t)> body) {
  int axis = shape.rank() - 1;
  while (axis > 0 && blocks[axis] == 1) --axis;
  const int64_t run = dense_strides(shape)[axis] * (shape[axis] / blocks[axis]);
  Shape runs(std::span(shape.begin(), axis + 1));
  runs[axis] = blocks[axis];
  Shape index = Shape::filled(axis + 1, 0);
  for (int64_t first = 0; first < shape.elements(); first += run, advance(index, runs)) {
    int64_t block = 0;
    for (int i = 0; i <= axis; ++i) block = block * blocks[i] + index[i] / (runs[i] / blocks[i]);
    body(first, first + run, block);
  }
}

// The elements in a block, if over these axes each block is one run.
std::optional<int64_t> run_length(const Shape& shape, const Shape& blocks, int first, int last) {
  int64_t length = 1;
  for (int axis = first; axis < last; ++axis) {
    if (length > 1 && blocks[axis] > 1) return {};
    length *= shape[axis] / blocks[axis];
  }
  return length;
}

// Where `codes` are bytes of the file in blocks of a matrix, kernels can leave the weights
// compressed. `parameters` has those of each block on its last axis.
std::optional<ValueId> coded(Call& c, const LiteralPointer& codes, graph::Coding coding,
                             const Type& type, const Shape& blocks, ValueId parameters) {
  const Shape& shape = type.shape;
  if (!codes || codes->bytes.empty() || !is_float(type.dtype) || coding.bits > 8 ||
      shape.elements() == 0 || std::ssize(codes->bytes) < coding.code_bytes(shape.elements()) ||
      c.b.shape(parameters).elements() != blocks.elements() * coding.parameters_per_block()) {
    return {};
  }
  for (int split = shape.rank() > 1 ? 1 : 0; split < shape.rank(); ++split) {
    const std::optional<int64_t> rows = run_length(shape, blocks, 0, split);
    const std::optional<int64_t> columns = run_length(shape, blocks, split, shape.rank());
    if (!rows || !columns) continue;
    coding.columns = dense_strides(shape)[split] * shape[split];
    coding.block_rows = *rows;
    coding.block_columns = *columns;
    const Constant table =
        constant_of(c, reshape(c.b, cast(c.b, parameters, DType::float32),
                               {-1, coding.columns / *columns, coding.parameters_per_block()}));
    const uint64_t key =
        hash_of(codes->key, table.key(), hash_bytes(shape.to_string()), type.dtype);
    return c.b.constant(graph::coded_constant(
        type, key,
        {coding, codes->bytes, [table] { return table.read(); }, codes->file->releaser()}));
  }
  return {};
}

// scale * (data - offset), with one scale and offset for each block.
ValueId shift_and_scale(Call& c, const Value& codes, ValueId scale, std::optional<ValueId> offset) {
  const ValueId data = c.lowering.tensor(codes);
  const Shape blocks = c.b.shape(scale);
  expect_blocks(c.b.shape(data), blocks);
  // A broadcast to very many blocks would not be a constant.
  const ValueId offsets =
      offset && c.b.shape(*offset).elements() > 1
          ? broadcast_to(c.b, *offset, blocks)
          : c.b.constant({DType::float32, blocks},
                         std::array{offset ? constant_of(c, *offset).read().get(0) : 0});
  if (codes.literal) {
    const Element& element = *codes.literal->element;
    const graph::Coding coding{graph::Coding::Kind::linear, element.bits,
                               element.coding == Element::Coding::signed_integer};
    const ValueId factor = cast(c.b, scale, DType::float32);
    const ValueId parameters = stack(c.b, {factor, mul(c.b, mul(c.b, factor, offsets), -1.0)}, -1);
    if (const auto result = coded(c, codes.literal, coding,
                                  {c.b.type(scale).dtype, c.b.shape(data)}, blocks, parameters))
      return *result;
  }
  return recipe(c, {c.b.type(scale).dtype, c.b.shape(data)}, {data, scale, offsets},
                [](const std::vector<Tensor>& in, const Tensor& out) {
                  for_each_run(out.shape(), in[1].shape(),
                               [&](int64_t first, int64_t last, int64_t block) {
                                 const double factor = in[1].get(block);
                                 const double zero = in[2].get(block);
                                 for (int64_t i = first; i < last; ++i)
                                   out.set(i, factor * (in[0].get(i) - zero));
                               });
                });
}

ValueId affine_dequantize(Call& c) {
  const Shape shape = c.shape("quantized_data");
  const auto along = [&](std::string_view name) {
    return along_axis(c.b, c.tensor(name), c.integer("axis", 0), shape.rank());
  };
  const ValueId scale = along("scale");
  const ValueId zero = along("zero_point");
  return shift_and_scale(c, c.value("quantized_data"),
                         broadcast_to(c.b, scale, broadcast(c.b.shape(scale), c.b.shape(zero))),
                         zero);
}

// Before iOS 18, fields of `bits` bits come as bytes, with their shape beside them.
ValueId unpacked(Call& c, std::string_view name, int bits) {
  if (!c.has("shape")) return c.tensor(name);
  const Shape shape = c.sizes("shape");
  const ValueId zeros = filled(c.b, {DType::uint8, shape}, 0);
  require(
      bits >= 1 && bits <= 8 && c.shape(name).elements() * 8 >= c.b.shape(zeros).elements() * bits,
      "{} bytes don't hold the shape {} in {} bits each", c.shape(name).elements(), shape, bits);
  return recipe(
      c, {DType::uint8, shape}, {cast(c.b, c.tensor(name), DType::uint8)},
      [bits](const std::vector<Tensor>& in, const Tensor& out) {
        const std::string bytes(in[0].integers().begin(), in[0].integers().end());
        const std::span<int32_t> fields = out.integers();
        for (int64_t i = 0; i < std::ssize(fields); ++i) fields[i] = bit_field(bytes, i, bits);
      },
      bits);
}

// Looks each index up in the table (blocks..., entries, vector) of its block.
// `codes` may hold the indices, in `bits` each.
ValueId look_up(Call& c, ValueId indices, ValueId table, const LiteralPointer& codes = {},
                int bits = 0) {
  Shape shape = c.b.shape(indices);
  const Shape tables = c.b.shape(table);
  const int rank = shape.rank();
  require(tables.rank() == rank + 2 && tables.elements() > 0,
          "a table of shape {} doesn't suit indices of shape {}", tables, shape);
  const Shape blocks(std::span(tables.begin(), rank));
  expect_blocks(shape, blocks);
  const int64_t entries = tables[rank];
  const int64_t vector = tables[rank + 1];
  if (vector == 1) {
    const Type type{c.b.type(table).dtype, shape};
    if (const auto result =
            coded(c, codes, {graph::Coding::Kind::table, bits}, type, blocks, table))
      return *result;
  }
  Shape with_vector = shape;
  with_vector.push_back(vector);
  const ValueId vectors =
      recipe(c, {c.b.type(table).dtype, with_vector}, {cast(c.b, indices, DType::uint8), table},
             [=](const std::vector<Tensor>& in, const Tensor& out) {
               const std::span<int32_t> codes = in[0].integers();
               for_each_run(shape, blocks, [&](int64_t first, int64_t last, int64_t block) {
                 for (int64_t i = first; i < last; ++i) {
                   const int64_t entry =
                       (block * entries + std::clamp<int64_t>(codes[i], 0, entries - 1)) * vector;
                   for (int64_t j = 0; j < vector; ++j)
                     out.set(i * vector + j, in[1].get(entry + j));
                 }
               });
             });
  if (vector == 1) return reshape(c.b, vectors, shape);
  const int axis = axis_of(c.integer("vector_axis"), rank);
  shape[axis] *= vector;
  return reshape(c.b, move_axis(c.b, vectors, -1, axis + 1), shape);
}

ValueId lut_to_dense(Call& c) {
  const LiteralPointer& codes = c.value("indices").literal;
  const ValueId given = c.tensor("indices");
  if (!c.has("shape"))
    return look_up(c, given, c.tensor("lut"), codes, codes ? codes->element->bits : 0);
  const int bits = std::countr_zero(static_cast<uint64_t>(c.shape("lut").elements()));
  const ValueId indices = unpacked(c, "indices", bits);
  Shape table = Shape::filled(c.b.shape(indices).rank(), 1);
  table.push_back(-1);
  table.push_back(1);
  return look_up(c, indices, reshape(c.b, c.tensor("lut"), table), codes, bits);
}

ValueId to_dense(Call& c, ValueId mask, ValueId data) {
  return recipe(
      c, {c.b.type(data).dtype, c.b.shape(mask)}, {mask, data},
      [name = c.operation.name](const std::vector<Tensor>& in, const Tensor& out) {
        const int64_t given = in[1].size();
        for (int64_t i = 0, next = 0, size = out.size(); i < size; ++i) {
          const bool present = in[0].get(i) != 0;
          require(!present || next < given, "layer '{}': its mask has more ones than its {} values",
                  name, given);
          out.set(i, present ? in[1].get(next++) : 0);
        }
      },
      1);
}

// The mask, and the `count` elements of `dense` that it marks.
Values to_sparse(Call& c, ValueId mask, ValueId dense, int64_t count) {
  return {mask, recipe(
                    c, {c.b.type(dense).dtype, {count}}, {mask, dense},
                    [](const std::vector<Tensor>& in, const Tensor& out) {
                      const int64_t wanted = out.size();
                      int64_t next = 0;
                      for (int64_t i = 0, size = in[0].size(); i < size && next < wanted; ++i) {
                        if (in[0].get(i) != 0) out.set(next++, in[1].get(i));
                      }
                      while (next < wanted) out.set(next++, 0);
                    },
                    2)};
}

Values lut_to_sparse(Call& c) {
  ValueId mask = c.tensor("indices_mask");
  const ValueId dense =
      look_up(c, to_dense(c, mask, c.tensor("indices_nonzero_data")), c.tensor("lut"));
  const int64_t vector = c.shape("lut")[c.rank("lut") - 1];
  if (vector > 1) {
    const int axis = axis_of(c.integer("vector_axis"), c.rank("indices_mask"));
    mask = concat(c.b, std::vector<ValueId>(vector, mask), axis, true);
  }
  return to_sparse(c, mask, dense, c.shape("indices_nonzero_data").elements() * vector);
}

Values sparse_shift_scale(Call& c) {
  const ValueId mask = c.tensor("data_mask");
  const ValueId dense = shift_and_scale(c, to_dense(c, mask, c.tensor("nonzero_data")),
                                        c.tensor("scale"), c.optional_tensor("offset"));
  return to_sparse(c, mask, dense, c.shape("nonzero_data").elements());
}

}  // namespace

std::vector<Rule> compression_rules() {
  return {
      {"constexpr_affine_dequantize", affine_dequantize},
      {"constexpr_blockwise_shift_scale",
       [](Call& c) {
         return shift_and_scale(c, c.value("data"), c.tensor("scale"), c.optional_tensor("offset"));
       }},
      {"constexpr_cast", [](Call& c) { return c.tensor("source_val"); }},
      {"constexpr_lut_to_dense", lut_to_dense},
      {"constexpr_lut_to_sparse", lut_to_sparse},
      {"constexpr_sparse_blockwise_shift_scale", sparse_shift_scale},
      {"constexpr_sparse_to_dense",
       [](Call& c) { return to_dense(c, unpacked(c, "mask", 1), c.tensor("nonzero_data")); }},
  };
}

}  // namespace pippin::coreml::program
