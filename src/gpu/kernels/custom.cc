// The kernel around a custom layer's GPU body.

#include <cctype>

#include "base/fail.h"
#include "custom/op.h"
#include "gpu/kernels/rules.h"

namespace pippin::gpu {
namespace {

bool is_word_character(unsigned char c) { return std::isalnum(c) != 0 || c == '_'; }

// A model's text enters a kernel only as a word that the user's own code has in it.
bool mentions(std::string_view body, std::string_view name) {
  if (name.empty() || std::isdigit(static_cast<unsigned char>(name[0])) != 0 ||
      !std::ranges::all_of(name, is_word_character)) {
    return false;
  }
  for (size_t at = body.find(name); at != std::string_view::npos; at = body.find(name, at + 1)) {
    const size_t end = at + name.size();
    if ((at == 0 || !is_word_character(body[at - 1])) &&
        (end == body.size() || !is_word_character(body[end]))) {
      return true;
    }
  }
  return false;
}

}  // namespace

Kernels generate_custom(Generator& generator, const Group& group) {
  const Node& node = *group.head;
  const auto& op = *node.as<custom::Custom>();
  const std::string& body = op.code.gpu_body;
  // The outputs begin as zeros, so that nothing of an earlier prediction can show.
  Kernels kernels;
  for (const ValueId output : node.outputs) {
    const Array array = generator.arrays()[output];
    const int64_t lanes = lanes_for(array.size, 4);
    if (array.size == 0) continue;
    kernels.push_back(for_each_item(
        generator, "clear", array.size / lanes, 0, [&](Access& access, const Index& item) {
          std::vector<Index> offsets(lanes);
          for (int64_t lane = 0; lane < lanes; ++lane) offsets[lane] = item * lanes + lane;
          access.code.store(array, offsets, Lanes(lanes, literal(0, array.element == DType::int32)),
                            std::vector<Condition>(lanes));
        }));
  }
  if (body.empty()) return kernels;

  const auto write = [&](Access& access, const Index& item) {
    std::vector<std::string> parameters{"const long index"};
    std::vector<std::string> arguments{item.text()};
    std::string constants;
    const auto pass = [&](const std::string& name, ValueId value, const char* qualifier) {
      const graph::Type& type = access.graph.type(value);
      parameters.push_back(fmt::format("GLOBAL {}{}* {}", qualifier,
                                       is_integer(type.dtype) ? "int" : "float", name));
      arguments.push_back(access.code.pointer(generator.arrays()[value]));
      if (type.shape.rank() == 0) return;
      constants += fmt::format("const long {}_shape[] = {{{}}};\n", name,
                               fmt::join(type.shape.begin(), type.shape.end(), ", "));
    };
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      pass(i < op.data_inputs ? fmt::format("input{}", i)
                              : fmt::format("weight{}", i - op.data_inputs),
           node.inputs[i], "const ");
    }
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      pass(fmt::format("output{}", i), node.outputs[i], "");
    }
    for (const auto& [name, value] : op.layer.parameters) {
      if (std::holds_alternative<std::string>(value) || !mentions(body, name)) continue;
      constants += fmt::format("const float {} = {};\n", name, literal(op.layer.number(name)).text);
    }
    // The compiler's messages then count the user's own lines.
    access.code.define(
        fmt::format("INLINE void custom_layer({}) {{\n{}{{\n#line 1 \"gpu_body\"\n{}\n}}}}\n"
                    "#line 1 \"after_gpu_body\"",
                    fmt::join(parameters, ", "), constants, body));
    access.code.line("custom_layer({});", fmt::join(arguments, ", "));
  };
  const int64_t count = generator.graph().shape(node.outputs[0]).elements();
  require<UnsupportedError>(count > 0, "its first output, over which its GPU body runs, is empty");
  kernels.push_back(for_each_item(generator, "custom", count, 0, write));
  return kernels;
}

}  // namespace pippin::gpu
