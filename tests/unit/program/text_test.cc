#include <gmock/gmock.h>

#include "coreml/program/read.h"
#include "graph/evaluate.h"
#include "pippin/error.h"

namespace pippin::coreml::program {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

// Runs the operations on x = (1, 2, 3, 4), and gives y.
std::vector<double> run(const std::string& operations, Folder::Files files = {}) {
  Source source = Source::in_memory(
      "program(1.3)\n[buildInfo = dict<string, string>({{\"a]\", \"b\"}})]\n{\n"
      "func other<ios18>(fp32 x) { } -> (x);\n"
      "func main<ios18>(tensor<fp32, [?]> x) [Shapes = tuple<string, list<int32, ?>>((\"a\", "
      "[1]))] {\n" +
          operations + "\n} -> (y);\n}",
      std::move(files));
  source.compiled = true;
  graph::Stage stage{.inputs = {{.name = "x"}}, .outputs = {{.name = "y"}}};
  std::vector<LayerDescription> layers;
  read({}, source, "main", {}, stage, layers);
  const graph::Tensor x({DType::float32, {4}});
  for (int i = 0; i < 4; ++i) x.set(i, i + 1);
  const graph::Tensor y =
      evaluate(std::get<graph::Network>(stage.body).lower({{x.shape()}}), {&x, 1})[0];
  std::vector<double> values(y.size());
  for (int64_t i = 0; i < y.size(); ++i) values[i] = y.get(i);
  return values;
}

template <class E = ModelError>
void expect_refused(const std::string& operations, const testing::Matcher<std::string>& message,
                    const Folder::Files& files = {}) {
  EXPECT_THAT([&] { run(operations, files); }, ThrowsMessage<E>(message));
}

TEST(ProgramText, ReadsEveryKindOfNumber) {
  EXPECT_THAT(run("tensor<fp16, [2, 2]> c = const()[val = tensor<fp16, [2, 2]>([[0x1.8p+1, "
                  "-0x1p-2], [1e1, -inf]])];"
                  "tensor<fp32, [4]> y = reshape(x = c, shape = tensor<int32, [1]>([-1]));"),
              ElementsAre(3, -0.25, 10, -HUGE_VAL));
}

TEST(ProgramText, ReadsSeveralArgumentsAndOutputs) {
  EXPECT_THAT(run("tensor<fp32, [2]> a, tensor<fp32, [2]> b = split(axis = int32(0), num_splits = "
                  "int32(2), x = x)[name = string(\"s\")];"
                  "tensor<fp32, [4]> y = concat(axis = int32(0), interleave = bool(true), values = "
                  "(b, a))[];"),
              ElementsAre(3, 1, 4, 2));
}

TEST(ProgramText, ReadsBlocks) {
  EXPECT_THAT(run("int32 n, tensor<fp32, [4]> y = while_loop(loop_vars = (int32(0), x))[name = "
                  "string(\"loop\")] {"
                  "  block0(int32 i, tensor<fp32, [4]> v) { bool more = less(x = i, y = int32(3)); "
                  "} -> (more);"
                  "  block1(int32 i, tensor<fp32, [4]> v) {"
                  "    int32 j = add(x = i, y = int32(1)); tensor<fp32, [4]> w = add(x = v, y = x);"
                  "  } -> (j, w);"
                  "};"),
              ElementsAre(4, 8, 12, 16));
}

TEST(ProgramText, NamesEveryOperationThatFails) {
  expect_refused(
      "fp32 a = teleport(x = x); fp32 b = reshape(x = x, shape = tensor<int32, [1]>([5]));"
      "fp32 y = add(x = a, y = b);",
      AllOf(HasSubstr("'a' (teleport)"), HasSubstr("'b' (reshape)"), Not(HasSubstr("(add)"))));
  expect_refused("fp32 y = relu(x = nobody);", HasSubstr("'nobody'"));
  expect_refused("fp32 y = relu(x = x)\nfp32 z = relu(x = x);", HasSubstr("line 7: expected ';'"));
  expect_refused("fp32 y = add(x = x, y = tensor<fp32, [4]>([1, 2]));", HasSubstr("has 2 values"));
}

std::shared_ptr<const Bytes> blob(uint64_t size, std::string_view data) {
  const std::array<uint64_t, 3> header{0xDEADBEEF, size, 24};
  return Bytes::hold(std::string(reinterpret_cast<const char*>(header.data()), 24) +
                     std::string(data));
}

TEST(ProgramText, UnpacksFieldsAcrossBytes) {
  const auto unpack = [](const std::string& type) {
    return "tensor<fp32, [4]> y = mul(x = x, y = tensor<" + type +
           ", [4]>(BLOBFILE(path = string(\"@model_path/w\"), offset = uint64(0))));";
  };
  // 5, 0, 7, 2 in three bits each, and -8, 7, -1, 0 in four.
  EXPECT_THAT(run(unpack("uint3"), {{"w", blob(2, "\xC5\x05")}}), ElementsAre(5, 0, 21, 8));
  EXPECT_THAT(run(unpack("int4"), {{"w", blob(2, "\x78\x0F")}}), ElementsAre(-8, 14, -3, 0));
  expect_refused(unpack("int4"), HasSubstr("cut short"), {{"w", blob(2, "x")}});
  expect_refused(unpack("int8"), HasSubstr("has 2 bytes"), {{"w", blob(2, "xy")}});
}

}  // namespace
}  // namespace pippin::coreml::program
