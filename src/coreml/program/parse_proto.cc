#include "base/fail.h"
#include "coreml/limits.h"
#include "coreml/program/syntax.h"

namespace pippin::coreml::program {
namespace {

// Field numbers are those of the messages in Apple's MIL specification.

void read_type(const Message& type, Variable& variable) {
  constexpr uint32_t kTensor = 1, kList = 2, kState = 5;
  Message inner = type;
  if (type.has(kList)) inner = type.message(kList).message(1);
  if (type.has(kState)) inner = type.message(kState).message(1);
  const Message tensor = inner.message(kTensor);
  variable.element = find_element(tensor.integer(1));
  if (tensor.integer(2) < 0) return;
  const std::vector<Message> dimensions = tensor.messages(3);
  require(dimensions.size() <= kMaxRank, "a tensor has {} axes; at most {} are supported",
          dimensions.size(), kMaxRank);
  Shape shape;
  for (const Message& dimension : dimensions) {
    if (dimension.message(2).flag(1)) return;  // Any number of axes.
    shape.push_back(dimension.has(1) ? std::max<int64_t>(dimension.message(1).integer(1), -1) : -1);
  }
  variable.shape = shape;
}

std::vector<Variable> read_variables(const Message& owner, uint32_t field) {
  std::vector<Variable> variables;
  for (const Message& named : owner.messages(field)) {
    read_type(named.message(2), variables.emplace_back(Variable{std::string(named.text(1))}));
  }
  return variables;
}

void append_elements(const Message& tensor, Literal& literal) {
  constexpr uint32_t kFloats = 1, kStrings = 4, kDoubles = 6, kBytes = 7;
  const std::optional<Field> field = tensor.one_of(kFloats, kBytes);
  if (!field) return;
  const Message values = field->message();
  const auto append = [](auto& to, const auto& from) {
    to.insert(to.end(), from.begin(), from.end());
  };
  if (field->number() == kBytes) {
    literal.bytes = values.text(1);
  } else if (field->number() == kStrings) {
    append(literal.strings, values.texts(1));
  } else if (field->number() == kFloats) {
    append(literal.floats, values.floats(1));
  } else if (field->number() == kDoubles) {
    append(literal.floats, values.doubles(1));
  } else {
    append(literal.integers, values.integers(1));
  }
}

LiteralPointer read_literal(const Message& value, const Source& source) {
  constexpr uint32_t kImmediate = 3, kBlob = 5, kTensor = 1, kList = 3;
  Variable declared;
  read_type(value.message(2), declared);
  auto literal =
      std::make_shared<Literal>(Literal{declared.element, declared.shape.value_or(Shape{-1})});
  literal->file = source.bytes;
  const Message immediate = value.message(kImmediate);
  if (value.has(kBlob)) {
    const Message blob = value.message(kBlob);
    literal->find_in(source, blob.text(1), blob.integer(2));
  } else if (immediate.has(kList) || value.message(2).has(2)) {
    const std::vector<Message> items = immediate.message(kList).messages(1);
    literal->shape = {std::ssize(items)};
    for (const Message& item : items)
      append_elements(item.message(kImmediate).message(kTensor), *literal);
  } else {
    append_elements(immediate.message(kTensor), *literal);
  }
  literal->finish();
  return literal;
}

// Checks the limits before any memory is spent on the operations.
void count_operations(const Message& block, int depth, PartCounter& count) {
  require(depth <= kMaxNesting, "blocks are nested past the limit of {}", kMaxNesting);
  block.for_each([&](const Field& operation) {
    if (operation.number() != 3) return;
    count.add(operation.text().data());
    operation.message().for_each([&](const Field& inner) {
      if (inner.number() == 4) count_operations(inner.message(), depth + 1, count);
    });
  });
}

Block read_block(const Message& message, const Source& source);

Operation read_operation(const Message& message, const Source& source) {
  Operation operation{std::string(message.text(1))};
  operation.outputs = read_variables(message, 3);
  operation.name = operation.outputs.empty() ? operation.type : operation.outputs[0].name;
  try {
    for (const auto& [key, value] : message.map(5))
      operation.set_attribute(key, read_literal(value, source));
    for (const auto& [key, argument] : message.map(2)) {
      std::vector<Binding>& bindings = operation.inputs[std::string(key)];
      for (const Message& binding : argument.messages(1)) {
        bindings.push_back({std::string(binding.text(1)),
                            binding.has(2) ? read_literal(binding.message(2), source) : nullptr});
      }
    }
  } catch (const ModelError& error) {
    fail("layer '{}' ({}): {}", operation.name, operation.type, error.what());
  }
  for (const Message& block : message.messages(4))
    operation.blocks.push_back(read_block(block, source));
  return operation;
}

Block read_block(const Message& message, const Source& source) {
  Block block{read_variables(message, 1)};
  for (const std::string_view name : message.texts(2)) block.outputs.emplace_back(name);
  for (const Message& operation : message.messages(3))
    block.operations.push_back(read_operation(operation, source));
  return block;
}

}  // namespace

Function parse_proto(const Message& program, const Source& source, std::string_view function) {
  for (const auto& [name, message] : program.map(2)) {
    if (name != function) continue;
    for (const auto& [opset, block] : message.map(3)) {
      if (opset != message.text(2)) continue;
      PartCounter count(*source.bytes, kMaxLayers, "layers");
      count_operations(block, 0, count);
      Function result{std::string(opset), read_block(block, source)};
      result.body.inputs = read_variables(message, 1);
      return result;
    }
    fail("the function '{}' has no body for its opset '{}'", function, message.text(2));
  }
  fail("the program has no function '{}'", function);
}

}  // namespace pippin::coreml::program
