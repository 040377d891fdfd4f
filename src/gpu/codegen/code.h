#pragma once

#include <fmt/format.h>

#include <map>

#include "base/function_ref.h"
#include "gpu/codegen/index.h"
#include "gpu/target.h"
#include "ops/functions.h"
#include "pippin/dtype.h"

namespace pippin::gpu {

/// A float or an int32 in a kernel.
struct Scalar {
  std::string text;
  bool integer = false;
};
/// One value for each of a thread's points.
using Lanes = std::vector<Scalar>;

Scalar literal(double value, bool integer = false);

/// An array in device memory, of float16, float32, int32 or uint8. Only int32 reads as an integer.
struct Array {
  int id = 0;
  DType element = DType::float32;
  int64_t size = 0;
  bool constant = false;

  int64_t bytes() const { return size * static_cast<int64_t>(size_of(element)); }
};

inline constexpr int64_t kVectorBytes = 16;

struct Kernel {
  std::string name;
  std::string detail;  ///< What the plan shows of how it works.
  std::string source;
  std::vector<int> arrays;  ///< The ids of its arguments.
  int64_t groups = 1;
  int threads = 1;
  int64_t shared_bytes = 0;
  double seconds = 0;  ///< Estimated, without the launch.
  /// It is launched this often, each time with its first array one int32 further on.
  int64_t turns = 1;
};

/// Writes one kernel, in the C that CUDA and OpenCL share once each has its prelude.
class Code {
 public:
  Code(const Target& target, int64_t groups, int threads);

  const Target& target() const { return target_; }
  Index group() const { return {"group", 0, kernel_.groups - 1}; }
  Index thread() const { return {"thread", 0, kernel_.threads - 1}; }

  template <class... Args>
  void line(fmt::format_string<Args...> text, Args&&... args) {
    body_.append(2 * scopes_.size(), ' ') += fmt::format(text, std::forward<Args>(args)...) + '\n';
  }
  /// Adds a definition before the kernel, once.
  void define(const std::string& text);

  /// Names a value. The same expression gets the same name for as long as that is in scope, so it
  /// must not depend on a variable that changes.
  std::string let(std::string_view type, const std::string& expression);
  Scalar let(const Scalar& value) { return {let(type_of(value), value.text), value.integer}; }
  Index let(const Index& index) { return {let("idx", index.text()), index.low(), index.high()}; }
  /// Declares a variable that may be assigned to.
  Scalar variable(const Scalar& initial);

  void when(const Condition& condition, FunctionRef<void()> body);
  void loop(const std::string& condition, FunctionRef<void()> body);
  /// Runs `body` for each number below `count`: written out up to `unrolled`, else as a loop, of
  /// which CUDA's compiler takes `overlap` turns at once.
  void repeat(int64_t count, int64_t unrolled, FunctionRef<void(const Index&)> body,
              int overlap = 1);

  Scalar call(ops::Function function, const Lanes& arguments);
  Scalar convert(const Scalar& value, bool integer);
  Scalar select(const Condition& condition, const Scalar& yes, const Scalar& no);

  /// Waits for the kernel before this one. Until then only constants may be read.
  void await_inputs() { line("AWAIT_INPUTS();"); }
  /// The name of an array, which becomes an argument.
  std::string pointer(const Array& array);
  std::string address(const Array& array, const Index& offset);
  /// Neighbouring, aligned elements move as vectors. One scope loads an element only once, and not
  /// at all if it has stored it.
  Lanes load(const Array& array, const std::vector<Index>& offsets);
  void store(const Array& array, const std::vector<Index>& offsets, const Lanes& values,
             const std::vector<Condition>& conditions);
  /// One, two or four floats from an aligned word of shared memory on.
  Lanes load_shared(const Index& word, int64_t count);
  /// Elements side by side in one unsigned word, or a vector of two or four.
  static std::string packed(DType element, std::span<const Scalar> values);

  /// Asks for `shared`, an array of uint4 that the threads of a group have in common.
  void use_shared(int64_t bytes) { kernel_.shared_bytes = std::max(kernel_.shared_bytes, bytes); }
  /// Limits the registers so that this many groups fit one multiprocessor.
  void want_resident(int groups) { resident_ = groups; }
  /// Each run of this many groups is a cluster.
  void use_clusters(int64_t groups) { cluster_ = groups; }

  /// The estimate is the longer of `seconds` and the time to move each array once.
  Kernel finish(const std::string& name, double seconds = 0);

 private:
  static std::string_view type_of(const Scalar& value) { return value.integer ? "int" : "float"; }
  void open(const std::string& head);
  void close();

  const Target& target_;
  Kernel kernel_;
  int resident_ = 1;
  int64_t cluster_ = 1;
  int names_ = 0;

  std::vector<Array> arrays_;
  // By array: the most elements that its offsets can span, and about how many loads take.
  std::map<int, int64_t> touched_;
  std::map<int, double> loaded_;
  double trips_ = 1;  // Of the open loops.
  std::vector<std::string> definitions_;
  std::vector<std::map<std::string, std::string>> scopes_{1};
  std::string body_;
};

}  // namespace pippin::gpu
