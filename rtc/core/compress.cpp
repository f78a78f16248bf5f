#include "rtc/core/compress.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "rtc/core/low_rank.h"
#include "rtc/core/parallel.h"

namespace davit::rtc {
namespace {

constexpr int kDenseTile = -1;

struct TileChoice {
  std::vector<float> errors;  // The squares that are left, by rank.
  int rank = kDenseTile;
  int coefficient = 0;  // Its first, within its column group.
  int slab = 0;         // Of its row group, with the first column that it has there.
  int column = 0;
};

struct ColumnGroup {
  std::span<const int> columns;
  int stage;
  std::vector<TileChoice> tiles;  // By row group.
  int first_slab = 0;
  int first_coefficient = 0;
};

template <class T>
void store_as(const Packed& matrix, std::size_t at, std::size_t pitch, const TileVector& values,
              std::size_t count) {
  T* out = matrix.values_as<T>() + at;
  for (const float value : std::span(values).first(count)) {
    if constexpr (std::is_same_v<T, Half>) {
      *out = to_half(value);
    } else {
      *out = static_cast<T>(value);
    }
    out += pitch;
  }
}

// The values are rounded already.
void store(const Packed& matrix, std::size_t at, std::size_t pitch, const TileVector& values,
           std::size_t count) {
  if (matrix.precision == Precision::fp32) return store_as<float>(matrix, at, pitch, values, count);
  if (matrix.precision == Precision::fp16) return store_as<Half>(matrix, at, pitch, values, count);
  store_as<std::int8_t>(matrix, at, pitch, values, count);
}

// Compresses one matrix. Each tile is deflated twice, first to learn what each rank gains and then
// for the factors, since to keep them all would take as much memory as the matrix.
class Compressor {
 public:
  Compressor(const Packed& exact, const Groups& rows, std::span<const Groups> stages,
             Precision precision, int threads)
      : exact_(exact), rows_(rows), precision_(precision), threads_(threads) {
    for (const Groups& groups : stages) {
      for (const std::vector<int>& columns : groups)
        groups_.push_back({columns, stage_count_, std::vector<TileChoice>(rows.size())});
      ++stage_count_;
    }
    measure_rows();
  }

  void choose(double error) {
    const auto rows = std::ranges::count_if(lengths_, [](double length) { return length > 0; });
    const double allowed = error * error * static_cast<double>(rows);
    // Where the error is shared out best, hardly a tile keeps less than this.
    const double enough = allowed / static_cast<double>(16 * groups_.size() * rows_.size() + 1);
    for_each_tile([&](ColumnGroup& group, int row_group, std::span<TileVector> values) {
      std::vector<float>& errors = group.tiles[row_group].errors;
      Deflation deflation(values, precision_);
      for (int rank = 1;; ++rank, deflation.next()) {
        errors.push_back(static_cast<float>(deflation.error()));
        if (errors.back() <= enough ||
            bytes_of(group, row_group, rank) >= bytes_of(group, row_group, kDenseTile))
          break;
      }
    });
    // The highest price of a byte, in error, at which the whole stays within what is allowed.
    double low = 0;
    double high = exact_.rows;
    for (int step = 0; step < 80; ++step) {
      const double price = (low + high) / 2;
      (choose_at(price) <= allowed ? low : high) = price;
    }
    choose_at(low);
    lay_out();
  }

  PackedShape shape() const { return {precision_, exact_.rows, exact_.columns, counts_}; }

  void count(TileForms& forms) const {
    for (const ColumnGroup& group : groups_) {
      for (const TileChoice& tile : group.tiles)
        ++(tile.rank == kDenseTile ? forms.dense : tile.rank == 0 ? forms.nothing : forms.low_rank);
    }
  }

  Packed build() {
    Packed out(shape());
    std::ranges::copy(stages_, out.stages.begin());
    std::ranges::copy(slabs_, out.slabs.begin());
    std::ranges::copy(sources_, out.sources.begin());
    std::size_t next = 0;
    for (const std::vector<int>& group : rows_) {
      for (const int row : group) out.scales[next++] = static_cast<float>(lengths_[row]);
    }
    for_each_tile([&](const ColumnGroup& group, int row_group, std::span<TileVector> values) {
      store_tile(out, group, group.tiles[row_group], values);
    });
    return out;
  }

 private:
  const float* row_start(int row) const {
    return exact_.values_as<float>() + std::size_t(row / kPanelRows) * exact_.columns * kPanelRows +
           row % kPanelRows;
  }
  int height_of(int row_group) const {
    return panels_for(static_cast<int>(rows_[row_group].size())) * kPanelRows;
  }

  void measure_rows() {
    lengths_.resize(exact_.scales.size());
    for (int top = 0; top < exact_.rows; top += kPanelRows) {
      const float* values = row_start(top);
      double* sums = &lengths_[top];
      for (int column = 0; column < exact_.columns; ++column, values += kPanelRows) {
        for (int row = 0; row < kPanelRows; ++row) sums[row] += double{values[row]} * values[row];
      }
    }
    for (double& length : lengths_) length = std::sqrt(length);
  }

  // Rows get a length of 1, so that mirrors with different units are treated alike.
  template <class Visit>
  void for_each_tile(const Visit& visit) {
    const auto count = static_cast<int>(groups_.size());
    share_out(count, threads_, [&](Shard part) {
      std::vector<TileVector> values;
      for (int index = part.index; index < count; index += part.count) {
        ColumnGroup& group = groups_[index];
        for (int row_group = 0; row_group < std::ssize(rows_); ++row_group) {
          values.assign(group.columns.size(), {});
          int at = 0;
          for (const int row : rows_[row_group]) {
            const float* from = row_start(row);
            const double factor = lengths_[row] > 0 ? 1 / lengths_[row] : 0;
            TileVector* to = values.data();
            for (const std::size_t column : group.columns)
              (*to++)[at] = static_cast<float>(from[column * kPanelRows] * factor);
            ++at;
          }
          visit(group, row_group, values);
        }
      }
    });
  }

  double bytes_of(const ColumnGroup& group, int row_group, int rank) const {
    const std::size_t width = group.columns.size();
    const std::size_t column = height_of(row_group) * size_of(precision_) + sizeof(SlabSource);
    return static_cast<double>(rank == kDenseTile ? width * column
                                                  : rank * (column + width * size_of(precision_)));
  }

  // Gives each tile the form with the least error + price * bytes, and returns the whole error.
  double choose_at(double price) {
    double total = 0;
    for (ColumnGroup& group : groups_) {
      for (int row_group = 0; row_group < std::ssize(rows_); ++row_group) {
        TileChoice& tile = group.tiles[row_group];
        const double each = price * bytes_of(group, row_group, 1);
        double least = price * bytes_of(group, row_group, tile.rank = kDenseTile);
        for (int rank = 0; rank < std::ssize(tile.errors); ++rank) {
          if (const double cost = tile.errors[rank] + each * rank; cost <= least) {
            least = cost;
            tile.rank = rank;
          }
        }
        if (tile.rank != kDenseTile) total += tile.errors[tile.rank];
      }
    }
    return total;
  }

  // Its sources are those from `first_source` on.
  void add_slab(std::int64_t first_source, int rows, std::int64_t output, bool reads_coefficients) {
    const auto columns = static_cast<int>(std::ssize(sources_) - first_source);
    slabs_.push_back({counts_.values, first_source, columns, rows, static_cast<int>(output),
                      reads_coefficients ? 1 : 0});
    counts_.values += std::int64_t{rows} * columns;
  }

  void add_projections(ColumnGroup& group) {
    int ranks = 0;
    for (TileChoice& tile : group.tiles) {
      tile.coefficient = ranks;
      ranks += std::max(tile.rank, 0);
    }
    if (ranks == 0) return;
    group.first_slab = static_cast<int>(slabs_.size());
    group.first_coefficient = static_cast<int>(counts_.coefficients);
    const std::int64_t first_source = std::ssize(sources_);
    for (const int column : group.columns) sources_.push_back({column, 1});
    for (int left = panels_for(ranks) * kPanelRows; left > 0; left -= kSlabRows) {
      add_slab(first_source, std::min(left, kSlabRows), counts_.coefficients, false);
      counts_.coefficients += slabs_.back().rows;
    }
  }

  void add_outputs(std::span<ColumnGroup> groups, int row_group, bool dense) {
    const std::int64_t first_source = std::ssize(sources_);
    for (ColumnGroup& group : groups) {
      TileChoice& tile = group.tiles[row_group];
      if ((tile.rank == kDenseTile) != dense) continue;
      tile.slab = static_cast<int>(slabs_.size());
      tile.column = static_cast<int>(std::ssize(sources_) - first_source);
      for (int i = 0; i < (dense ? std::ssize(group.columns) : tile.rank); ++i) {
        sources_.push_back(
            {dense ? group.columns[i] : group.first_coefficient + tile.coefficient + i, 0});
      }
    }
    add_slab(first_source, height_of(row_group), row_group * kSlabRows, !dense);
  }

  // In the order in which one thread reads them.
  void lay_out() {
    const auto next_slab = [&] { return static_cast<int>(slabs_.size()); };
    for (int stage = 0; stage < stage_count_; ++stage) {
      const std::span<ColumnGroup> groups =
          std::ranges::equal_range(groups_, stage, {}, &ColumnGroup::stage);
      const int first = next_slab();
      for (ColumnGroup& group : groups) add_projections(group);
      const int middle = next_slab();
      for (int row_group = 0; row_group < std::ssize(rows_) && !groups.empty(); ++row_group) {
        for (const bool dense : {false, true}) add_outputs(groups, row_group, dense);
      }
      stages_.push_back({first, middle, next_slab(), 0});
    }
    counts_.stages = std::ssize(stages_);
    counts_.slabs = std::ssize(slabs_);
    counts_.sources = std::ssize(sources_);
  }

  void store_tile(const Packed& out, const ColumnGroup& group, const TileChoice& tile,
                  std::span<TileVector> values) const {
    const Slab& slab = out.slabs[tile.slab];
    std::int64_t column = tile.column;
    const auto add_column = [&](const TileVector& rounded, float scale) {
      store(out, slab.first_value + column * slab.rows, 1, rounded, slab.rows);
      out.sources[slab.first_source + column++].scale = scale;
    };
    if (tile.rank == kDenseTile) {
      for (TileVector& one : values) add_column(one, round_to(precision_, one));
      return;
    }
    Deflation deflation(values, precision_);
    for (int at = tile.coefficient; at < tile.coefficient + tile.rank; ++at) {
      const TileRank rank = deflation.next();
      add_column(rank.u, rank.scale);
      const Slab& stack = out.slabs[group.first_slab + at / kSlabRows];
      store(out, stack.first_value + at % kSlabRows, stack.rows, rank.v, values.size());
    }
  }

  const Packed& exact_;
  const Groups& rows_;
  Precision precision_;
  int threads_;
  int stage_count_ = 0;
  std::vector<ColumnGroup> groups_;
  std::vector<double> lengths_;  // By row.
  SlabCounts counts_;
  std::vector<Stage> stages_;
  std::vector<Slab> slabs_;
  std::vector<SlabSource> sources_;
};

Packed rounded(const Packed& exact, Precision precision) {
  Packed out({precision, exact.rows, exact.columns});
  std::vector<int> order(exact.columns);
  std::iota(order.begin(), order.end(), 0);
  for (int panel = 0; panel < panels_for(exact.rows); ++panel) {
    const std::size_t first = std::size_t(panel) * exact.columns * kPanelRows;
    out.set_panel(panel, exact.values_as<float>() + first, order);
  }
  return out;
}

}  // namespace

Compressed compress(const Folded& exact, const Neighbours& neighbours, Precision precision,
                    double error, int threads) {
  const Groups feedback = exact.feedback.columns > 0 ? neighbours.feedback : Groups();
  Compressor r(exact.reconstructor, neighbours.actuators, neighbours.slopes, precision, threads);
  Compressor e(exact.feedback, neighbours.actuators, {&feedback, 1}, precision, threads);
  r.choose(error);
  e.choose(error * kFeedbackErrorShare);

  Compressed result{exact, {}};
  Folded& folded = result.folded;
  r.count(result.forms);
  e.count(result.forms);
  std::size_t dense_bytes = 0;
  for (const Packed* matrix : {&exact.reconstructor, &exact.feedback})
    dense_bytes += PackedShape{precision, matrix->rows, matrix->columns}.bytes();
  if (r.shape().bytes() + e.shape().bytes() > dense_bytes / 10 * 9) {
    folded.reconstructor = rounded(exact.reconstructor, precision);
    folded.feedback = rounded(exact.feedback, precision);
    result.forms = {.dense = result.forms.nothing + result.forms.low_rank + result.forms.dense};
    return result;
  }
  folded.reconstructor = r.build();
  folded.feedback = e.build();
  folded.actuator_of.clear();
  for (const std::vector<int>& group : neighbours.actuators)
    folded.actuator_of.insert(folded.actuator_of.end(), group.begin(), group.end());
  return result;
}

}  // namespace davit::rtc
