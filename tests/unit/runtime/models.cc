#include "runtime/models.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <fstream>
#include <protozero/pbf_writer.hpp>

namespace pippin::test {
namespace {

// Protobuf fields, which are joined with +.
std::string field(uint32_t number, const std::string& bytes) {
  std::string result;
  protozero::pbf_writer(result).add_bytes(number, bytes);
  return result;
}

std::string field(uint32_t number, int64_t value) {
  std::string result;
  protozero::pbf_writer(result).add_int64(number, value);
  return result;
}

std::string feature(const std::string& name, uint32_t kind, const std::string& type) {
  return field(1, name) + field(3, field(kind, type));
}

}  // namespace

Array filled(const Shape& shape, float value) {
  Array array = Array::empty(DType::float32, shape);
  std::fill_n(array.as<float>(), shape.elements(), value);
  return array;
}

std::vector<float> values_of(const Feature& dense_floats) {
  const auto& array = std::get<Array>(dense_floats);
  return {array.as<float>(), array.as<float>() + array.shape.elements()};
}

Model product_model(const Shape& shape, const Options& options) {
  GraphBuilder graph;
  const Value a = graph.input("a", shape);
  graph.output("c", graph.matmul(a, graph.input("b", shape)));
  return graph.build(options);
}

Model blur_model(int64_t size, const Options& options) {
  GraphBuilder graph;
  const Value x = graph.input("x", {1, 8, size, size});
  const Value box = graph.constant(filled({8, 8, 3, 3}, 1.0F / 72));
  const Value blurred = graph.conv(graph.conv(x, box), box);
  graph.output("y", graph.apply("sub", {blurred, graph.reduce("max", blurred, {0, 1, 2, 3})}));
  return graph.build(options);
}

ReluFile::ReluFile(const std::vector<std::string>& labels) {
  constexpr int64_t kFloat32 = 65568;
  const bool classifies = !labels.empty();
  const std::string array = field(2, kFloat32);
  const std::string sizes =
      classifies ? field(1, std::ssize(labels))
                 : field(1, 3) + field(31, field(1, field(1, 1) + field(2, 1'000'000)));
  std::string description = field(1, feature("x", 5, sizes + array));
  std::string network =
      field(1, field(1, "relu") + field(2, "x") + field(3, "y") + field(130, field(10, ""))) +
      field(5, 1);
  if (classifies) {
    description += field(10, feature("label", 3, "")) +
                   field(10, feature("scores", 6, field(2, ""))) + field(11, "label") +
                   field(12, "scores");
    std::string names;
    for (const std::string& label : labels) names += field(1, label);
    network += field(100, names) + field(200, "y");
  } else {
    description += field(10, feature("y", 5, array));
  }
  std::string name = testing::TempDir() + "relu-XXXXXX";
  close(mkstemp(name.data()));
  path = name;
  std::ofstream(path, std::ios::binary)
      << field(1, 4) + field(2, description) + field(classifies ? 403 : 500, network);
}

}  // namespace pippin::test
