#include <cctype>
#include <charconv>
#include "base/fail.h"
#include "coreml/limits.h"
#include "coreml/program/syntax.h"

namespace pippin::coreml::program {
namespace {

// Reads `model.mil`:
//
//   program(1.3) [attributes] {
//     func main<ios18>(TYPE x) [attributes] {
//       TYPE y, TYPE z = split(x = x, sizes = (a, int32(2)))[name = string("split")];
//       TYPE w = cond(pred = p) { block0() { ... } -> (a); block1() { ... } -> (b); };
//     } -> (y);
//   }
class Parser {
 public:
  explicit Parser(const Source& source) : source_(source), text_(source.bytes->view()) {}

  Function find(std::string_view wanted) {
    // A semicolon ends each operation.
    PartCounter count(*source_.bytes, kMaxLayers, "layers");
    for (size_t at = 0; (at = text_.find(';', at)) != std::string_view::npos; ++at)
      count.add(&text_[at]);
    if (word() != "program") refuse("'program'");
    skip_group('(');
    skip_group('[');
    expect('{');
    while (!take('}')) {
      if (word() != "func") refuse("'func'");
      const bool found = word() == wanted;
      expect('<');
      std::string opset(word());
      expect('>');
      Block body = block(0);
      if (found) return {std::move(opset), std::move(body)};
    }
    fail("the program has no function '{}'", wanted);
  }

 private:
  [[noreturn]] void refuse(std::string_view expected) const {
    fail("model.mil, line {}: expected {}{}", std::ranges::count(text_.substr(0, at_), '\n') + 1,
         expected, at_ == text_.size() ? ", but the file ends" : "");
  }

  char peek() {
    at_ = std::min(text_.find_first_not_of(" \t\r\n", at_), text_.size());
    return at_ < text_.size() ? text_[at_] : '\0';
  }

  bool take(char mark) {
    if (peek() != mark) return false;
    ++at_;
    return true;
  }

  void expect(char mark) {
    if (!take(mark)) refuse(fmt::format("'{}'", mark));
  }

  // A name or a number.
  std::string_view word() {
    peek();
    const size_t first = at_;
    while (at_ < text_.size() &&
           (std::isalnum(static_cast<uint8_t>(text_[at_])) != 0 ||
            std::string_view("_@.+-").find(text_[at_]) != std::string_view::npos)) {
      ++at_;
    }
    if (at_ == first) refuse("a name or a number");
    return text_.substr(first, at_ - first);
  }

  std::string quoted() {
    expect('"');
    std::string result;
    for (; at_ < text_.size() && text_[at_] != '"'; ++at_) {
      if (text_[at_] == '\\' && at_ + 1 < text_.size()) ++at_;
      result += text_[at_];
    }
    expect('"');
    return result;
  }

  template <class T>
  T number(std::string_view digits, auto... format) {
    T value{};
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value, format...);
    if (error != std::errc() || end != digits.end()) refuse("a number");
    return value;
  }

  // Calls `item` for each of the comma-separated items up to `close`.
  void items(char close, FunctionRef<void()> item) {
    if (take(close)) return;
    item();
    while (take(',')) item();
    expect(close);
  }

  // Passes over a bracket and all inside it, if one is next.
  void skip_group(char open) {
    if (!take(open)) return;
    for (int depth = 1; depth > 0;) {
      const char mark = peek();
      if (mark == '\0') refuse("a closing bracket");
      if (mark == '"') {
        quoted();
        continue;
      }
      if (mark == '(' || mark == '[' || mark == '{' || mark == '<') ++depth;
      if (mark == ')' || mark == ']' || mark == '}' || mark == '>') --depth;
      ++at_;
    }
  }

  Shape dimensions() {
    Shape shape;
    expect('[');
    items(']', [&] {
      if (shape.rank() == kMaxRank) refuse("fewer axes");
      shape.push_back(take('?') ? -1 : std::max<int64_t>(number<int64_t>(word()), -1));
    });
    return shape;
  }

  // The type that begins with the word `head`.
  Variable type(std::string_view head) {
    const bool wrapped = head == "list" || head == "state";
    if (wrapped) {
      expect('<');
      head = word();
    }
    Variable variable{{}, find_element(head), Shape{}};
    if (head == "tensor") {
      expect('<');
      variable.element = find_element(word());
      expect(',');
      variable.shape = dimensions();
      expect('>');
    } else {
      skip_group('<');
    }
    if (wrapped && take(',') && !take('?')) word();
    if (wrapped) expect('>');
    return variable;
  }

  Variable named(std::string_view head) {
    Variable variable = type(head);
    variable.name = word();
    return variable;
  }

  void scalar(Literal& literal) {
    if (peek() == '"') {
      literal.strings.push_back(quoted());
      return;
    }
    std::string_view digits = word();
    if (!is_float(literal.element->dtype)) {
      const bool truth = digits == "true" || digits == "false";
      literal.integers.push_back(truth ? int64_t{digits == "true"} : number<int64_t>(digits));
      return;
    }
    const double sign = digits.starts_with('-') ? -1 : 1;
    if (sign < 0) digits.remove_prefix(1);
    literal.floats.push_back(sign * (digits.starts_with("0x")
                                         ? number<double>(digits.substr(2), std::chars_format::hex)
                                         : number<double>(digits)));
  }

  // Scalars in any nesting of brackets. Those of a list may repeat their type.
  void elements(Literal& literal) {
    int depth = 0;
    for (bool more = true; more; more = depth > 0 && take(',')) {
      while (take('[')) ++depth;
      const std::string_view rest = text_.substr(at_);
      if (rest.starts_with("tensor<") || rest.starts_with(literal.element->name)) {
        type(word());
        expect('(');
        scalar(literal);
        expect(')');
      } else if (peek() != ']') {
        scalar(literal);
      }
      while (depth > 0 && take(']')) --depth;
    }
    if (depth > 0) refuse("']'");
  }

  void blob(Literal& literal) {
    Literal path{find_element("string")};
    Literal offset{find_element("uint64")};
    word();
    expect('(');
    items(')', [&] {
      Literal& field = word() == "path" ? path : offset;
      expect('=');
      elements(field);
    });
    if (path.strings.size() != 1 || offset.integers.size() != 1) refuse("a path and an offset");
    literal.find_in(source_, path.strings[0], offset.integers[0]);
  }

  LiteralPointer literal(std::string_view head) {
    const Variable declared = type(head);
    auto literal =
        std::make_shared<Literal>(Literal{declared.element, declared.shape.value_or(Shape{})});
    if (declared.element == nullptr) {
      skip_group('(');
      return literal;
    }
    expect('(');
    if (peek() == 'B') {
      blob(*literal);
    } else {
      elements(*literal);
    }
    expect(')');
    if (head == "list") {
      literal->shape = {std::max({std::ssize(literal->strings), std::ssize(literal->integers),
                                  std::ssize(literal->floats)})};
    }
    literal->finish();
    return literal;
  }

  Binding binding() {
    const std::string_view head = word();
    if (peek() == '<' || peek() == '(') return {{}, literal(head)};
    return {std::string(head)};
  }

  Operation operation(int depth) {
    Operation operation;
    std::string_view head = word();
    while (peek() != '(') {
      operation.outputs.push_back(named(head));
      if (!take(',')) expect('=');
      head = word();
    }
    operation.type = head;
    operation.name = operation.outputs.empty() ? operation.type : operation.outputs[0].name;
    expect('(');
    items(')', [&] {
      std::vector<Binding>& bindings = operation.inputs[std::string(word())];
      const auto bind = [&] { bindings.push_back(binding()); };
      expect('=');
      take('(') ? items(')', bind) : bind();
    });
    while (!take(';')) {
      if (take('[')) {
        items(']', [&] {
          const std::string_view key = word();
          expect('=');
          operation.set_attribute(key, literal(word()));
        });
      } else {
        blocks(operation, depth);
        if (peek() != '[' && peek() != ';') break;
      }
    }
    return operation;
  }

  void blocks(Operation& operation, int depth) {
    if (!take('{')) refuse("';'");
    while (!take('}')) {
      if (peek() != '(') word();
      operation.blocks.push_back(block(depth + 1));
    }
  }

  Block block(int depth) {
    require(depth <= kMaxNesting, "blocks are nested past the limit of {}", kMaxNesting);
    Block block;
    expect('(');
    items(')', [&] { block.inputs.push_back(named(word())); });
    skip_group('[');
    expect('{');
    while (!take('}')) block.operations.push_back(operation(depth));
    for (const char mark : {'-', '>', '('}) expect(mark);
    items(')', [&] { block.outputs.emplace_back(word()); });
    if (!take(';')) take(',');
    return block;
  }

  const Source& source_;
  std::string_view text_;
  size_t at_ = 0;
};

}  // namespace

Function parse_text(const Source& source, std::string_view function) {
  return Parser(source).find(function);
}

}  // namespace pippin::coreml::program
