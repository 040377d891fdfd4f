#include "gpu/codegen/code.h"

#include <bit>
#include <cmath>

#include "base/fail.h"
#include "gpu/codegen/prelude.h"
#include "gpu/driver/context.h"

namespace pippin::gpu {
namespace {

// Below this, an index still fits 32 bits when a tile hangs over the array's end.
constexpr int64_t kNarrowLimit = int64_t{1} << 30;

std::string_view storage_type(DType element) {
  if (element == DType::float16) return "ushort";
  if (element == DType::uint8) return "uchar";
  return element == DType::int32 ? "int" : "float";
}

std::string word_type(int64_t bytes) {
  return bytes == 4 ? "uint" : fmt::format("uint{}", bytes / 4);
}

// Element `position` of the words `vector`, which has `bytes` in all.
std::string unpacked(DType element, const std::string& vector, int64_t bytes, int64_t position) {
  const int64_t word = element == DType::float16 ? position / 2 : position;
  const std::string text = bytes == 4 ? vector : vector + '.' + "xyzw"[word];
  if (element == DType::float16) {
    return fmt::format("{}_half({})", position % 2 == 0 ? "low" : "high", text);
  }
  return fmt::format("{}({})", element == DType::int32 ? "(int)" : "as_float", text);
}

std::string key_of(const Array& array, const Index& offset) {
  return fmt::format("array {} at {}", array.id, offset.text());
}

// Elements that move with one instruction.
struct Run {
  Index offset;
  std::vector<size_t> lanes;
};

// Lanes join a run only if their `kinds` are equal. Of those with one offset, one stands for all.
std::vector<Run> runs_of(const Array& array, const std::vector<Index>& offsets,
                         const std::vector<std::string>& kinds) {
  std::map<std::string, std::map<int64_t, size_t>> families;
  for (size_t lane = 0; lane < offsets.size(); ++lane) {
    const Index& offset = offsets[lane];
    families[(offset - offset.constant()).text() + kinds[lane]][offset.constant()] = lane;
  }
  const auto size = static_cast<int64_t>(size_of(array.element));
  std::vector<Run> runs;
  for (const auto& [base, members] : families) {
    for (auto member = members.begin(); member != members.end();) {
      const Index& offset = offsets[member->second];
      const auto fits = [&, &members = members](int64_t width) {
        return offset.alignment() % width == 0 && offset.constant() % width == 0 &&
               std::distance(member, members.lower_bound(member->first + width)) == width;
      };
      int64_t width = size == 1 ? 1 : kVectorBytes / size;
      while (!fits(width)) width /= 2;
      Run& run = runs.emplace_back(Run{offset, {}});
      for (; width > 0; --width) run.lanes.push_back((member++)->second);
    }
  }
  return runs;
}

}  // namespace

Scalar literal(double value, bool integer) {
  if (integer) return {fmt::format("(int)({})", static_cast<int64_t>(value)), true};
  const auto single = static_cast<float>(value);
  if (!std::isfinite(single))
    return {fmt::format("as_float({}u)", std::bit_cast<uint32_t>(single))};
  return {fmt::format("({:.8e}f)", single)};
}

Code::Code(const Target& target, int64_t groups, int threads) : target_(target) {
  require<UnsupportedError>(groups <= INT32_MAX, "it needs {} groups of threads", groups);
  kernel_.groups = groups;
  kernel_.threads = threads;
}

void Code::define(const std::string& text) {
  if (std::ranges::find(definitions_, text) == definitions_.end()) definitions_.push_back(text);
}

std::string Code::let(std::string_view type, const std::string& expression) {
  const std::string key = fmt::format("{} {}", type, expression);
  for (const auto& scope : scopes_) {
    if (const auto found = scope.find(key); found != scope.end()) return found->second;
  }
  const std::string name = fmt::format("v{}", names_++);
  line("const {} {} = {};", type, name, expression);
  return scopes_.back()[key] = name;
}

Scalar Code::variable(const Scalar& initial) {
  Scalar result{fmt::format("v{}", names_++), initial.integer};
  line("{} {} = {};", type_of(initial), result.text, initial.text);
  return result;
}

void Code::open(const std::string& head) {
  line("{} {{", head);
  scopes_.emplace_back();
}

void Code::close() {
  scopes_.pop_back();
  line("}}");
}

void Code::when(const Condition& condition, FunctionRef<void()> body) {
  if (condition.never()) return;
  if (!condition.always()) open(fmt::format("if ({})", condition.text()));
  body();
  if (!condition.always()) close();
}

void Code::loop(const std::string& condition, FunctionRef<void()> body) {
  open(fmt::format("while ({})", condition));
  body();
  close();
}

void Code::repeat(int64_t count, int64_t unrolled, FunctionRef<void(const Index&)> body,
                  int overlap) {
  if (count <= std::max<int64_t>(unrolled, 1)) {
    for (int64_t i = 0; i < count; ++i) body(i);
    return;
  }
  const std::string name = fmt::format("i{}", names_++);
  line("#pragma unroll {}", target_.api == Api::cuda ? overlap : 1);
  open(fmt::format("for (idx {0} = 0; {0} < {1}; ++{0})", name, count));
  trips_ *= static_cast<double>(count);
  body(Index(name, 0, count - 1));
  trips_ /= static_cast<double>(count);
  close();
}

Scalar Code::call(ops::Function function, const Lanes& arguments) {
  const bool integer = arguments[0].integer;
  define(definition_of(function, integer));
  std::vector<std::string_view> texts;
  texts.reserve(arguments.size());
  for (const Scalar& argument : arguments) texts.emplace_back(argument.text);
  return let(Scalar{fmt::format("{}_{}({})", type_of(arguments[0]), ops::name_of(function),
                                fmt::join(texts, ", ")),
                    integer});
}

Scalar Code::convert(const Scalar& value, bool integer) {
  if (value.integer == integer) return value;
  return {fmt::format("{}({})", integer ? "to_integer" : "(float)", value.text), integer};
}

Scalar Code::select(const Condition& condition, const Scalar& yes, const Scalar& no) {
  if (condition.never()) return no;
  if (condition.always()) return yes;
  const std::string truth = let("bool", condition.text());
  return let(Scalar{fmt::format("{} ? {} : {}", truth, yes.text, no.text), yes.integer});
}

std::string Code::pointer(const Array& array) {
  const auto position = std::ranges::find(arrays_, array.id, &Array::id) - arrays_.begin();
  if (position == std::ssize(arrays_)) arrays_.push_back(array);
  return fmt::format("p{}", position);
}

std::string Code::address(const Array& array, const Index& offset) {
  int64_t& touched = touched_[array.id];
  touched = std::max(touched, offset.high() - offset.low() + 1);
  if (offset.is_constant()) return fmt::format("({} + {})", pointer(array), offset.constant());
  return fmt::format("({} + ({} + {}))", pointer(array),
                     let("idx", (offset - offset.constant()).text()), offset.constant());
}

Lanes Code::load(const Array& array, const std::vector<Index>& offsets) {
  const bool integer = array.element == DType::int32;
  std::map<std::string, std::string> loaded;
  Lanes values;
  for (const Index& offset : offsets) {
    const auto stored = scopes_.back().find(key_of(array, offset));
    if (stored != scopes_.back().end()) values.push_back({stored->second, integer});
  }
  if (values.size() == offsets.size()) return values;
  values.clear();
  loaded_[array.id] +=
      trips_ * static_cast<double>(kernel_.groups * kernel_.threads * std::ssize(offsets));
  for (const Run& run : runs_of(array, offsets, std::vector<std::string>(offsets.size()))) {
    const int64_t bytes = std::ssize(run.lanes) * static_cast<int64_t>(size_of(array.element));
    const std::string place = address(array, run.offset);
    if (run.lanes.size() == 1) {
      const char* widen = array.element == DType::float16 ? "low_half" : "";
      loaded[run.offset.text()] = let(Scalar{fmt::format("{}(*{})", widen, place), integer}).text;
      continue;
    }
    const std::string type = word_type(bytes);
    const std::string vector = let(type, fmt::format("*(GLOBAL const {}*){}", type, place));
    for (int64_t i = 0; i < std::ssize(run.lanes); ++i) {
      loaded[(run.offset + i).text()] = unpacked(array.element, vector, bytes, i);
    }
  }
  for (const Index& offset : offsets) values.push_back({loaded.at(offset.text()), integer});
  return values;
}

Lanes Code::load_shared(const Index& word, int64_t count) {
  const std::string name = fmt::format("v{}", names_++);
  line("const {0} {1} = *(LOCAL {0}*)((LOCAL uint*)shared + {2});", word_type(4 * count), name,
       word.text());
  Lanes values;
  for (int64_t i = 0; i < count; ++i)
    values.push_back({unpacked(DType::float32, name, 4 * count, i)});
  return values;
}

std::string Code::packed(DType element, std::span<const Scalar> values) {
  std::vector<std::string> words;
  for (size_t i = 0; i < values.size(); ++i) {
    if (element != DType::float16) {
      words.push_back(
          fmt::format("{}({})", values[i].integer ? "(uint)" : "as_uint", values[i].text));
    } else if (i % 2 == 1) {
      words.push_back(fmt::format("pack_halves({}, {})", values[i - 1].text, values[i].text));
    }
  }
  if (words.size() == 1) return words[0];
  return fmt::format("make_uint{}({})", words.size(), fmt::join(words, ", "));
}

void Code::store(const Array& array, const std::vector<Index>& offsets, const Lanes& values,
                 const std::vector<Condition>& conditions) {
  std::vector<std::string> kinds;
  kinds.reserve(conditions.size());
  for (const Condition& condition : conditions) kinds.push_back(" if " + condition.text());
  for (const Run& run : runs_of(array, offsets, kinds)) {
    const Condition& condition = conditions[run.lanes[0]];
    if (condition.never()) continue;
    const std::string guard =
        condition.always() ? "" : fmt::format("if ({}) ", let("bool", condition.text()));
    const std::string place = address(array, run.offset);
    Lanes parts;
    for (const size_t lane : run.lanes) {
      parts.push_back(values[lane]);
      if (condition.always()) scopes_.back()[key_of(array, offsets[lane])] = values[lane].text;
    }
    if (parts.size() > 1) {
      line("{}*(GLOBAL {}*){} = {};", guard,
           word_type(static_cast<int64_t>(parts.size() * size_of(array.element))), place,
           packed(array.element, parts));
    } else if (array.element == DType::float16) {
      line("{}*{} = (ushort)pack_halves({}, 0.0f);", guard, place, parts[0].text);
    } else {
      line("{}*{} = {}({});", guard, place, array.element == DType::uint8 ? "to_pixel" : "",
           parts[0].text);
    }
  }
}

Kernel Code::finish(const std::string& name, double seconds) {
  require<UnsupportedError>(arrays_.size() <= kMaxKernelBuffers,
                            "it reads {} tensors, and a kernel takes at most {}", arrays_.size(),
                            kMaxKernelBuffers);
  const bool cuda = target_.api == Api::cuda;
  bool wide = kernel_.groups * kernel_.threads > kNarrowLimit;
  double bytes = 0;
  std::vector<std::string> parameters;
  std::string opening;
  for (const Array& array : arrays_) {
    const std::string type =
        fmt::format("GLOBAL {}{}*", array.constant ? "const " : "", storage_type(array.element));
    // Not for activations: the compiler would then be free to load them before AWAIT_INPUTS.
    const std::string declaration =
        fmt::format("{} {}{}", type, array.constant ? "__restrict " : "", pointer(array));
    parameters.push_back(
        cuda ? declaration
             : fmt::format("GLOBAL uchar* {0}_memory, long {0}_offset", pointer(array)));
    if (!cuda) {
      opening += fmt::format("  {0} = ({1})({2}_memory + {2}_offset);\n", declaration, type,
                             pointer(array));
    }
    kernel_.arrays.push_back(array.id);
    wide = wide || array.size > kNarrowLimit;
    auto moved = static_cast<double>(
        touched_.contains(array.id) ? std::min(touched_[array.id], array.size) : array.size);
    // A lookup may reach all of a table, but takes little of it.
    if (loaded_.contains(array.id)) moved = std::min(moved, loaded_[array.id]);
    bytes += moved * static_cast<double>(size_of(array.element));
  }
  if (kernel_.shared_bytes > 0) {
    opening += cuda
                   ? "  extern __shared__ __align__(1024) uint4 shared[];\n"
                   : fmt::format("  __local uint4 shared[{}];\n", (kernel_.shared_bytes + 15) / 16);
  }
  const std::string head =
      cuda ? fmt::format("extern \"C\" __global__ __launch_bounds__({}, {}){}", kernel_.threads,
                         resident_,
                         cluster_ > 1 ? fmt::format(" __cluster_dims__({})", cluster_) : "")
           : fmt::format("__kernel __attribute__((reqd_work_group_size({}, 1, 1)))",
                         kernel_.threads);
  kernel_.name = "pippin_" + name;
  kernel_.source = fmt::format(
      "typedef {0} idx;\ntypedef unsigned {0} uidx;\n{1}{2}\n{3}\nvoid {4}({5}) {{\n"
      "  const idx group = {6};\n  const idx thread = {7};\n{8}{9}}}\n",
      wide ? "long" : "int", prelude(target_), fmt::join(definitions_, "\n"), head, kernel_.name,
      fmt::join(parameters, ", "), cuda ? "blockIdx.x" : "get_group_id(0)",
      cuda ? "threadIdx.x" : "get_local_id(0)", opening, body_);
  kernel_.seconds = std::max(seconds, bytes / target_.bandwidth);
  return kernel_;
}

}  // namespace pippin::gpu
