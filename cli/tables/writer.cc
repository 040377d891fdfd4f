#include "tables/writer.h"

#include <csv.h>

#include "arrays.h"
#include "files/json.h"
#include "tables/reader.h"
#include "terminal.h"
#include "values.h"

namespace pippin::cli {

TableWriter::TableWriter(OutputFile& file, std::vector<std::string> names)
    : file_(file),
      names_(std::move(names)),
      json_(is_json_name(file.path())),
      listed_(extension_of(file.path()) == ".json"),
      separator_(extension_of(file.path()) == ".tsv" ? '\t' : ',') {}

void TableWriter::add(const std::vector<Feature>& row) {
  line_.clear();
  json_ ? add_json(row) : add_cells(row);
  file_.write(line_);
  ++rows_;
}

void TableWriter::finish() {
  line_.clear();
  if (listed_) line_ = rows_ == 0 ? "[]\n" : "\n]\n";
  if (!json_ && rows_ == 0) add_header(std::vector<Feature>(names_.size(), 0.0));
  file_.write(line_);
}

void TableWriter::add_json(const std::vector<Feature>& row) {
  if (listed_) line_ += rows_ == 0 ? "[\n" : ",\n";
  for (size_t i = 0; i < row.size(); ++i) {
    line_ += (i == 0 ? "{" : ", ") + json_string(names_[i]) + ": ";
    append_json(row[i], line_);
  }
  line_ += listed_ ? "}" : "}\n";
}

void TableWriter::add_header(const std::vector<Feature>& row) {
  for (size_t i = 0; i < row.size(); ++i) {
    const auto* array = std::get_if<Array>(&row[i]);
    if (array && array->shape.elements() > 1) {
      for (int64_t k = 0; k < array->shape.elements(); ++k)
        add_text(fmt::format("{}[{}]", names_[i], k));
    } else if (const auto* dictionary = std::get_if<Dictionary>(&row[i])) {
      for (size_t k = 0; k < dictionary->values.size(); ++k)
        add_text(fmt::format("{}[{}]", names_[i], key_text(*dictionary->keys, k)));
    } else {
      add_text(names_[i]);
    }
  }
  if (!line_.empty()) line_.back() = '\n';
}

void TableWriter::add_cells(const std::vector<Feature>& row) {
  if (rows_ == 0) add_header(first_row_ = row);
  const auto add_number = [&](const std::string& text) {
    line_.append(text).push_back(separator_);
  };
  const auto require_same = [&](bool same, size_t i) {
    if (!same)
      refuse("output '{}' differs in size from row to row, which {} can't hold; write .jsonl",
             names_[i], file_.path());
  };
  for (size_t i = 0; i < row.size(); ++i) {
    if (const auto* array = std::get_if<Array>(&row[i])) {
      require_same(array->shape == std::get<Array>(first_row_[i]).shape, i);
      if (array->shape.elements() == 0) add_text("");
      for_each_offset(*array, [&](int64_t at) { add_number(element_text(*array, at)); });
    } else if (const auto* dictionary = std::get_if<Dictionary>(&row[i])) {
      const auto& keys = std::get<Dictionary>(first_row_[i]).keys;
      require_same(dictionary->keys == keys || *dictionary->keys == *keys, i);
      for (const double value : dictionary->values) add_number(fmt::to_string(value));
    } else if (const auto* real = std::get_if<double>(&row[i])) {
      add_number(fmt::to_string(*real));
    } else if (const auto* text = std::get_if<std::string>(&row[i])) {
      add_text(*text);
    } else {
      std::string json;
      append_json(row[i], json);
      add_text(json);
    }
  }
  if (!line_.empty()) line_.back() = '\n';
}

void TableWriter::add_text(std::string_view text) {
  // A spreadsheet would run these as formulas; after an apostrophe it shows them as text.
  const std::string_view content = trimmed(text);
  const bool formula = content.find_first_of("=+-@") == 0 && !plain_number(content);
  const std::string cell = (formula ? "'" : "") + std::string(text);
  if (cell.empty() || cell != trimmed(cell) ||
      cell.find_first_of(",;\t\"\r\n") != std::string::npos) {
    std::string quoted(2 * cell.size() + 2, '\0');
    quoted.resize(csv_write(quoted.data(), quoted.size(), cell.data(), cell.size()));
    line_ += quoted;
  } else {
    line_ += cell;
  }
  line_ += separator_;
}

}  // namespace pippin::cli
