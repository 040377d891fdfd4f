#include <nlohmann/json.hpp>

#include "files/json.h"
#include "tables/reader.h"
#include "terminal.h"
#include "values.h"

namespace pippin::cli {
namespace {

using nlohmann::json;

constexpr int kMaxDepth = 64;

/// The next byte that is no white space, left in place.
int next_token(const InputFile& file) {
  while (std::isspace(file.peek()) != 0) std::fgetc(file.get());
  return file.peek();
}

/// Python writes these words, which JSON lacks. As text they are read as numbers.
void quote_non_finite(std::string& text) {
  if (text.back() != 'N' && text.back() != 'y') return;
  for (const std::string_view word : {"NaN", "-Infinity", "Infinity"}) {
    if (text.ends_with(word)) text.insert(text.size() - word.size(), 1, '"').push_back('"');
  }
}

/// The text of the object that starts here. The parser can't be given the file, since it wants one
/// value and then the end.
void read_object(const InputFile& file, std::string& text) {
  if (next_token(file) != '{') refuse("expected an object with a value for each input");
  text.clear();
  bool quoted = false;
  for (int depth = 0; depth > 0 || text.empty();) {
    const int byte = getc_unlocked(file.get());
    if (byte == EOF) refuse("the file ends inside it");
    text += static_cast<char>(byte);
    if (!quoted) quote_non_finite(text);
    if (quoted && byte == '\\') text += static_cast<char>(getc_unlocked(file.get()));
    if (byte == '"') quoted = !quoted;
    if (!quoted) depth += int{byte == '{' || byte == '['} - int{byte == '}' || byte == ']'};
    if (depth > kMaxDepth) refuse("it is nested more than {} deep", kMaxDepth);
  }
}

const json* member_for(const json& object, const std::string& name) {
  if (const auto found = object.find(name); found != object.end()) return &*found;
  std::vector<std::string> keys;
  for (const auto& entry : object.items()) keys.push_back(entry.key());
  const std::optional<size_t> index = ColumnIndex(keys).find(name);
  return index ? &object.at(keys[*index]) : nullptr;
}

std::optional<Feature> value_for(const json& object, const FeatureDescription& input) {
  const json* value = member_for(object, input.name);
  if (input.optional && (!value || value->is_null())) return std::nullopt;
  if (!value) refuse("it has no '{}'", input.name);
  try {
    return feature_from_json(*value, input);
  } catch (const Error& error) {
    refuse("in '{}': {}", input.name, error.what());
  }
}

}  // namespace

void read_json_rows(const InputFile& file, Batcher& rows) {
  if (file.peek() == 0xEF) file.read(3);  // The byte order mark.
  if (next_token(file) == EOF) refuse("{}: it is empty", file.path());
  const bool listed = next_token(file) == '[';
  if (listed) std::fgetc(file.get());
  std::string text;
  std::vector<std::optional<Feature>> row(rows.inputs().size());
  for (int64_t number = 1; next_token(file) != (listed ? ']' : EOF); ++number) {
    try {
      read_object(file, text);
      const json object = json::parse(text);
      for (size_t i = 0; i < row.size(); ++i) row[i] = value_for(object, rows.inputs()[i]);
    } catch (const std::exception& error) {
      refuse("{}, row {}: {}", file.path(), number, error.what());
    }
    rows.add(row, number);
    if (next_token(file) == ',') std::fgetc(file.get());
  }
  if (listed && std::fgetc(file.get()) == ']' && next_token(file) != EOF) {
    refuse("{} goes on after its list of rows", file.path());
  }
}

}  // namespace pippin::cli
