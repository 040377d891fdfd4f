#include <csv.h>
#include <fmt/ranges.h>

#include <cmath>
#include <utility>

#include "arrays.h"
#include "tables/numbers.h"
#include "tables/reader.h"
#include "tables/text_stream.h"
#include "terminal.h"
#include "values.h"

namespace pippin::cli {
namespace {

using Cells = std::span<const std::string>;

constexpr int64_t kMaxTitleRows = 50;
constexpr size_t kMaxRowBytes = 64 << 20;

/// libcsv, handing over whole rows, numbered as a spreadsheet shows them.
class RowParser {
 public:
  using Handler = std::function<void(Cells, int64_t number)>;

  RowParser(char separator, Handler handle) : handle_(std::move(handle)) {
    csv_init(&parser_, CSV_REPALL_NL);
    csv_set_delim(&parser_, separator);
    csv_set_blk_size(&parser_, 1 << 16);
  }
  RowParser(const RowParser&) = delete;
  ~RowParser() { csv_free(&parser_); }

  void feed(std::string_view text) {
    row_bytes_ += text.size();
    if (csv_parse(&parser_, text.data(), text.size(), on_cell, on_row, this) < text.size())
      throw std::bad_alloc();
  }
  /// Whether the last row was complete.
  bool finish() {
    csv_set_opts(&parser_, CSV_STRICT | CSV_STRICT_FINI);
    return csv_fini(&parser_, on_cell, on_row, this) == 0;
  }
  bool row_is_too_long() const { return row_bytes_ > kMaxRowBytes; }
  int64_t row_number() const { return rows_ + 1; }

 private:
  static void on_cell(void* text, size_t size, void* context) {
    auto& self = *static_cast<RowParser*>(context);
    if (self.used_ == self.cells_.size()) self.cells_.emplace_back();
    self.cells_[self.used_++].assign(static_cast<char*>(text), size);
  }

  static void on_row(int ending, void* context) {
    auto& self = *static_cast<RowParser*>(context);
    const Cells cells = Cells(self.cells_).first(std::exchange(self.used_, 0));
    if (std::exchange(self.ending_, ending) == '\r' && ending == '\n' && cells.empty()) return;
    ++self.rows_;
    self.row_bytes_ = 0;
    if (!std::ranges::all_of(cells, &std::string::empty)) self.handle_(cells, self.rows_);
  }

  csv_parser parser_{};
  Handler handle_;
  std::vector<std::string> cells_;
  size_t used_ = 0;
  size_t row_bytes_ = 0;
  int64_t rows_ = 0;
  int ending_ = 0;
};

struct Header {
  char separator = ',';
  int64_t row = 0;
  std::vector<std::string> names;
  std::vector<std::vector<size_t>> columns;  ///< Per input: none, one, or one per element.
  std::vector<std::string> missing;
  int matches = -1;
};

/// An array of a fixed shape may be spread over columns such as x[0], x[1] or x_0, x_1.
std::vector<size_t> columns_for(const FeatureDescription& input, const ColumnIndex& index) {
  if (const auto column = index.find(input.name)) return {*column};
  if (input.kind != FeatureKind::array || !input.shape) return {};
  std::vector<size_t> columns;
  for (int64_t i = 0; i < input.shape->elements(); ++i) {
    auto column = index.find(fmt::format("{}[{}]", input.name, i));
    if (!column) column = index.find(fmt::format("{}_{}", input.name, i));
    if (!column) return {};
    columns.push_back(*column);
  }
  return columns;
}

/// The row and separator under which most inputs are named.
Header find_header(std::string_view start, std::span<const FeatureDescription> inputs) {
  Header best;
  for (const char separator : {',', '\t', ';', '|'}) {
    RowParser parser(separator, [&](Cells cells, int64_t row) {
      if (row > kMaxTitleRows || (best.missing.empty() && best.matches > 0 && row >= best.row))
        return;
      const ColumnIndex index(cells);
      Header header{separator, row, {cells.begin(), cells.end()}, {}, {}, 0};
      for (const FeatureDescription& input : inputs) {
        header.columns.push_back(columns_for(input, index));
        if (!header.columns.back().empty()) {
          ++header.matches;
        } else if (!input.optional) {
          header.missing.push_back(input.name);
        }
      }
      if (header.matches > best.matches) best = std::move(header);
    });
    parser.feed(start);
    parser.finish();
  }
  return best;
}

/// Turns the cells of a row into inputs.
class RowReader {
 public:
  RowReader(const Header& header, std::string_view decimal) : header_(header), numbers_(decimal) {}

  std::optional<Feature> read(Cells cells, size_t index, const FeatureDescription& input) {
    const std::vector<size_t>& columns = header_.columns[index];
    if (columns.empty() || (input.optional && cell(cells, columns.front()).empty()))
      return std::nullopt;
    const std::string& first = cell(cells, columns.front());
    if (input.kind == FeatureKind::real) return parse_real(numbers_.plain(first));
    if (input.kind == FeatureKind::int64) return parse_integer(numbers_.plain(first));
    if (input.kind == FeatureKind::array && input.shape && !first.starts_with('[')) {
      std::vector<double> elements;
      for (const size_t column : columns)
        elements.push_back(parse_real(numbers_.plain(cell(cells, column))));
      return array_of(std::move(elements),
                      std::ssize(columns) == input.shape->elements() ? *input.shape : Shape{1});
    }
    if (!is_utf8(first))
      refuse("the text is not UTF-8; name its encoding, as in --encoding windows-1252");
    return parse_value(first, input);
  }

  const std::string& column_name() const { return header_.names[column_]; }

 private:
  const std::string& cell(Cells cells, size_t column) {
    column_ = column;
    if (column >= cells.size()) refuse("the row ends after {} cells", cells.size());
    return cells[column];
  }

  const Header& header_;
  NumberSpelling numbers_;
  size_t column_ = 0;
};

/// Knows a spreadsheet's row of totals by its label and by holding the sum of the rows above.
class Totals {
 public:
  bool are_in(Cells cells, std::span<const std::optional<Feature>> row) {
    sums_.resize(row.size());
    bool adds_up = false;
    for (size_t i = 0; i < row.size(); ++i) {
      adds_up |=
          sums_[i] != 0 && std::abs(number_in(row[i]) - sums_[i]) <= 1e-4 * std::abs(sums_[i]);
    }
    if (adds_up && std::ranges::any_of(cells, is_label)) return true;
    for (size_t i = 0; i < row.size(); ++i) sums_[i] += number_in(row[i]);
    return false;
  }

 private:
  static double number_in(const std::optional<Feature>& value) {
    if (!value) return 0;
    if (const auto* real = std::get_if<double>(&*value)) return std::isfinite(*real) ? *real : 0;
    const auto* integer = std::get_if<int64_t>(&*value);
    return integer ? static_cast<double>(*integer) : 0;
  }

  static bool is_label(const std::string& cell) {
    const std::string word = lower_case(cell.substr(0, cell.find(':')));
    return word == "total" || word == "totals" || word == "grand total" || word == "sum";
  }

  std::vector<double> sums_;
};

Header require_header(const InputFile& file, std::string_view start,
                      std::span<const FeatureDescription> inputs) try {
  Header header = find_header(start, inputs);
  if (header.names.empty()) refuse("it is empty");
  if (start.starts_with("PK\3\4")) refuse("it is a workbook; save the sheet as CSV");
  if (header.missing.empty()) return header;
  refuse("it has no column for '{}'; row {} has: {:.300}", fmt::join(header.missing, "', '"),
         header.row, fmt::format("{}", fmt::join(header.names, ", ")));
} catch (const InputError& error) {
  refuse("{}: {}", file.path(), error.what());
}

}  // namespace

void read_csv(const InputFile& file, const TableOptions& options, Batcher& rows) {
  TextStream stream(file, options.encoding);
  std::string text = stream.next();
  const Header header = require_header(file, text, rows.inputs());
  Totals totals;
  RowReader reader(header, options.decimal);
  std::vector<std::optional<Feature>> row(rows.inputs().size());

  RowParser parser(header.separator, [&](Cells cells, int64_t number) {
    if (number <= header.row || std::ranges::equal(cells, header.names)) return;
    const size_t width = header.names.size();
    if (cells.size() > width && !std::ranges::all_of(cells.subspan(width), &std::string::empty)) {
      refuse("{}, row {}: it has {} cells, and the header only {}", file.path(), number,
             cells.size(), width);
    }
    try {
      for (size_t i = 0; i < row.size(); ++i) row[i] = reader.read(cells, i, rows.inputs()[i]);
    } catch (const Error& error) {
      refuse("{}, row {}, column '{}': {}", file.path(), number, reader.column_name(),
             error.what());
    }
    if (totals.are_in(cells, row))
      return tell(
          fmt::format("{}, row {}: left out, since it holds the totals", file.path(), number));
    rows.add(row, number);
  });
  for (; !text.empty() && !parser.row_is_too_long(); text = stream.next()) parser.feed(text);
  if (parser.row_is_too_long())
    refuse("{}, row {}: it is longer than 64 MiB; is a quote left open?", file.path(),
           parser.row_number());
  if (!parser.finish())
    refuse("{}, row {}: a quote is never closed", file.path(), parser.row_number());
}

}  // namespace pippin::cli
