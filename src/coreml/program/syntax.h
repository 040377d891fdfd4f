#pragma once

#include <map>
#include "coreml/program/literal.h"
#include "coreml/proto.h"

namespace pippin::coreml::program {

// A function of an ML Program as it is written, whether in protobuf or as text.

/// A named value with its declared type. A list or a state has the type of what it holds.
struct Variable {
  std::string name;
  const Element* element = nullptr;
  std::optional<Shape> shape;  ///< Absent if even the rank is unknown; an unknown size is -1.

  bool has_fixed_shape() const { return shape && std::ranges::count(*shape, -1) == 0; }
};

/// A variable's name, or a constant in place.
struct Binding {
  std::string name;
  LiteralPointer literal;
};

struct Block;

struct Operation {
  std::string type;
  std::string name;
  std::map<std::string, std::vector<Binding>, std::less<>> inputs;
  std::map<std::string, LiteralPointer, std::less<>> attributes;
  std::vector<Variable> outputs;
  std::vector<Block> blocks;

  /// Files an attribute; the one called "name" is the operation's own.
  void set_attribute(std::string_view key, LiteralPointer literal) {
    if (key == "name" && literal->strings.size() == 1) {
      name = literal->strings[0];
    } else {
      attributes[std::string(key)] = std::move(literal);
    }
  }
};

struct Block {
  std::vector<Variable> inputs;
  std::vector<Operation> operations;
  std::vector<std::string> outputs;
};

struct Function {
  std::string opset;  ///< As written: "CoreML7" in protobuf is "ios17" in text.
  Block body;
};

Function parse_proto(const Message& program, const Source& source, std::string_view function);
Function parse_text(const Source& source, std::string_view function);

}  // namespace pippin::coreml::program
