#include <gmock/gmock.h>

#include "base/half.h"
#include "graph/coded.h"
#include "ops/build.h"
#include "ops/build_indexing.h"
#include "support/programs.h"

namespace pippin::test {
namespace {

using graph::Coding;
using graph::Tensor;
using graph::ValueId;
using testing::HasSubstr;
using Kind = Coding::Kind;

void put_field(std::string& bytes, const Coding& coding, int64_t index, uint32_t code) {
  for (int bit = 0; bit < coding.bits; ++bit) {
    const int64_t place =
        index * coding.bits + (coding.high_bits_first ? coding.bits - 1 - bit : bit);
    const int64_t shift = coding.high_bits_first ? 7 - place % 8 : place % 8;
    bytes[place / 8] = static_cast<char>(bytes[place / 8] | ((code >> bit) & 1U) << shift);
  }
}

// Draws the codes, and works out the floats from the definition of each coding.
ValueId coded_weights(RandomBuilder& b, const Shape& shape, Coding coding) {
  coding.columns = shape.elements() / shape[0];
  coding.block_columns =
      coding.kind == Kind::floats ? coding.columns : std::min(coding.block_columns, coding.columns);
  const int64_t blocks = coding.columns / coding.block_columns;
  const Tensor parameters = random_tensor(
      {DType::float32,
       {(shape[0] - 1) / coding.block_rows + 1, blocks, coding.parameters_per_block()}},
      b.random, 0.1F);
  const Tensor values = random_tensor({DType::float32, shape}, b.random);
  const auto bytes = std::make_shared<std::string>(coding.code_bytes(values.size()), '\0');
  for (int64_t i = 0; i < values.size(); ++i) {
    float& value = values.floats()[i];
    auto code = static_cast<uint32_t>(b.random() % (int64_t{1} << coding.bits));
    const int64_t block =
        i / coding.columns / coding.block_rows * blocks + i % coding.columns / coding.block_columns;
    const float* own = &parameters.floats()[block * coding.parameters_per_block()];
    if (coding.kind == Kind::floats) {
      code = coding.bits == 16 ? float_to_half(value) : std::bit_cast<uint32_t>(value);
      value = coding.bits == 16 ? half_to_float(code) : value;
    } else if (coding.kind == Kind::table) {
      value = own[code];
    } else {
      const bool negative = coding.is_signed && code >= 1U << (coding.bits - 1);
      value = (static_cast<float>(code) - (negative ? static_cast<float>(1 << coding.bits) : 0)) *
                  own[0] +
              own[1];
    }
    put_field(*bytes, coding, i, code);
  }
  graph::Coded coded{coding, *bytes, {}, [bytes](std::string_view) {}};
  if (coding.kind != Kind::floats) coded.parameters = [parameters] { return parameters; };
  return b.constant(graph::Constant(
      values.type(), b.random(), [values] { return values; },
      std::make_shared<graph::Coded>(coded)));
}

constexpr int64_t kWholeRow = 1 << 20;

class CodedWeights : public testing::TestWithParam<Coding> {
 protected:
  static graph::Graph embedding_and_products(int64_t rows) {
    RandomBuilder b;
    const ValueId words =
        ops::gather(b, coded_weights(b, {600, 384}, GetParam()), b.integers({rows}), 0);
    const ValueId hidden =
        ops::linear(b, words, coded_weights(b, {357, 384}, GetParam()), b.weights({357}));
    const ValueId other = ops::matmul(b, words, coded_weights(b, {384, 384}, GetParam()));
    return std::move(b).with_outputs({ops::call(b, ops::Function::relu, {hidden}), other});
  }
};

TEST_P(CodedWeights, ProductsAndEmbeddingsMatchTheirFloats) {
  for_each_instruction_set([](const std::string& name) {
    for (const int64_t rows : {1, 2, 29})
      EXPECT_TRUE(matches_reference(embedding_and_products(rows), on_cpu())) << name << rows;
  });
}

// Rounding the row to float16 would be off by about 2e-4.
TEST_P(CodedWeights, OneRowIsAsExactAsItsTypeDespiteAnOutlier) {
  for (const auto& [dtype, tolerance] : {std::pair(DType::float32, 2e-6), {DType::float16, 1e-4}}) {
    RandomBuilder b;
    std::vector<double> sizes(384, 1);
    sizes[77] = 300;
    const ValueId x = ops::mul(b, b.floats({1, 384}), b.constant({DType::float32, {384}}, sizes));
    const ValueId weights = coded_weights(b, {400, 384}, GetParam());
    const ValueId y = ops::linear(b, ops::cast(b, x, dtype), weights, {});
    const ValueId z = ops::cast(b, y, DType::float32);
    EXPECT_TRUE(matches_reference(std::move(b).with_outputs({z}), on_cpu(), tolerance));
  }
}

TEST_P(CodedWeights, ConvolutionsMatchTheirFloats) {
  RandomBuilder b;
  const ValueId x = ops::conv(b, b.floats({1, 512, 5, 4}),
                              coded_weights(b, {256, 512, 1, 1}, GetParam()), {}, {{}, {}});
  const ValueId y = ops::conv(b, x, coded_weights(b, {70, 256, 3, 3}, GetParam()), {}, {{}, {}});
  const graph::Graph graph = std::move(b).with_outputs({y});
  EXPECT_TRUE(matches_reference(graph, on_cpu()));
  EXPECT_TRUE(matches_reference(graph, on_cpu(2, kSmallestBudget)));
}

TEST_P(CodedWeights, StayInTheirFileOnlyUnderABudgetSmallerThanThey) {
  const graph::Graph graph = embedding_and_products(3);
  const int64_t code_bytes = GetParam().code_bytes((600 + 357 + 384) * 384);
  graph::WeightStore store;
  const Plan compressed =
      plan::compile(graph, on_cpu(2, code_bytes * 3 / 2 + 300'000), store)->plan();
  EXPECT_THAT(compressed.to_string(), testing::Not(HasSubstr("file")));
  EXPECT_TRUE(matches_reference(graph, on_cpu(2, compressed.peak_bytes + 200'000)));
  if (GetParam().bits < 8) return;  // These take less than the pages around a read.
  EXPECT_THAT(plan::compile(graph, on_cpu(2, code_bytes * 9 / 10), store)->plan().to_string(),
              HasSubstr("left in the model's file"));
  EXPECT_TRUE(matches_reference(graph, on_cpu(2, code_bytes * 9 / 10)));
}

INSTANTIATE_TEST_SUITE_P(
    , CodedWeights,
    testing::Values(
        Coding{.bits = 32}, Coding{.bits = 16},
        Coding{.kind = Kind::linear, .bits = 8, .is_signed = true, .block_columns = kWholeRow},
        Coding{.kind = Kind::linear,
               .bits = 8,
               .high_bits_first = true,
               .block_rows = 1000,
               .block_columns = kWholeRow},
        Coding{.kind = Kind::linear, .bits = 4, .is_signed = true, .block_columns = 32},
        Coding{.kind = Kind::linear, .bits = 2, .block_columns = 64},
        Coding{
            .kind = Kind::linear, .bits = 3, .high_bits_first = true, .block_columns = kWholeRow},
        Coding{.kind = Kind::table, .bits = 4, .block_rows = 16, .block_columns = kWholeRow},
        Coding{.kind = Kind::table, .bits = 2, .block_rows = 1000, .block_columns = kWholeRow},
        Coding{.kind = Kind::table, .bits = 6, .block_rows = 8, .block_columns = kWholeRow}));

}  // namespace
}  // namespace pippin::test
