// Contact sheets: the pipeline output for consecutive seeds, or for one seed over a sweep of one parameter.
#pragma once

#include "config/text_edits.h"
#include "ui/pipeline/models/preview_request.h"
#include "ui/viewer/models/slice_layout.h"

namespace augscope {

struct ParameterSweep {
  KeyPath key_path;  ///< The parameter's section name, transform name and key.
  double start_value = 0;
  double end_value = 1;

  /// Returns a sweep with default bounds for each scalar or range parameter in `config`.
  [[nodiscard]] static std::vector<ParameterSweep> list_available_sweeps(const Config& config);
  /// Parses NAME.KEY or NAME.KEY=FROM:TO. Throws InputError for an unknown parameter (with suggestions) or bad syntax.
  [[nodiscard]] static ParameterSweep parse_argument(const std::string& argument, const Config& config);

  [[nodiscard]] std::string get_name() const { return key_path[1] + "." + key_path[2]; }
  /// Formats the sweep value at `value_index`, of `value_count` evenly spaced values, as JSON. A range parameter is
  /// formatted as [value, value].
  [[nodiscard]] std::string format_value(int value_index, int value_count) const;
};

struct ContactSheet {
  struct Cell {
    QImage image;  ///< The slice at its physical aspect ratio; null if the pipeline failed.
    QString title;
    QString detail_text;
    std::uint64_t seed = 0;
    std::string sweep_value;  ///< The swept parameter's value as JSON; empty without a sweep.
  };

  PreviewRequest request;  ///< The request for the first cell.

  int cell_count = 24;
  std::optional<ParameterSweep> sweep;
  std::optional<AnatomicalPlane> plane;  ///< The slice plane. Defaults to the plane with the largest slices.
  std::optional<Index3> cursor_voxel;    ///< Selects the slice. Defaults to each cell's label centroid.
  int channel_index = 0;
  double label_opacity = 0;

  /// Renders the cells in order and passes each to `cell_callback`. `check_cancelled` may throw to abort.
  void render_cells(const std::function<void(const Cell&)>& cell_callback,
                    const std::function<void()>& check_cancelled) const;
};

/// Lays out `cells` in a grid, each above its captions. Requires a QGuiApplication for font rendering.
[[nodiscard]] QImage compose_contact_sheet(const std::vector<ContactSheet::Cell>& cells);
/// Writes `image` to `path` atomically. Throws EnvironmentError if `image` cannot be encoded, or on an I/O error.
void write_png(const Path& path, const QImage& image);

}  // namespace augscope
