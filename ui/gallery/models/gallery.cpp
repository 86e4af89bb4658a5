#include "ui/gallery/models/gallery.h"

#include <QBuffer>
#include <QPainter>
#include <QRegularExpression>

#include "base/error.h"
#include "base/text.h"
#include "config/suggestions.h"
#include "ui/common/models/qstring_conversion.h"
#include "ui/editor/models/config_document.h"
#include "ui/editor/models/parameter_field.h"
#include "ui/pipeline/models/captions.h"
#include "ui/viewer/models/viewport_colors.h"

namespace augscope {
namespace {

constexpr int kCellSizePixels = 256;

std::string format_applied_transforms(const PipelineResult& pipeline_result) {
  std::vector<std::string> titles;
  for (std::size_t step_index = 0; step_index < pipeline_result.trace.steps.size(); ++step_index) {
    const TraceStep& step = pipeline_result.trace.steps[step_index];
    if (step.is_applied && step.descriptor != nullptr &&
        describe_skip_reason(pipeline_result.statuses[step_index]).empty())
      titles.push_back(step.descriptor->title);
  }
  return titles.empty() ? "no transform fired" : join(titles);
}

}  // namespace

std::vector<ParameterSweep> ParameterSweep::list_available_sweeps(const Config& config) {
  std::vector<ParameterSweep> sweeps;
  for (const ConfiguredTransform& transform : config.transforms) {
    const std::string section_name(get_section_name(transform.descriptor->section));
    for (const auto& [key, value] : config.resolved_values[section_name][transform.descriptor->name].items()) {
      const ParameterField field({section_name, transform.descriptor->name, key});
      if (field.find_numeric_type() == nullptr || key == "p" || key == "p_batch") continue;
      const auto [start_value, end_value] = field.compute_slider_range(value);
      sweeps.push_back({field.get_key_path(), start_value, end_value});
    }
  }
  return sweeps;
}

ParameterSweep ParameterSweep::parse_argument(const std::string& argument, const Config& config) {
  const QStringList argument_parts = to_qstring(argument).split(QRegularExpression(QStringLiteral("[=:]")));
  const std::vector<ParameterSweep> sweeps = list_available_sweeps(config);
  std::vector<std::string> sweep_names;
  for (const ParameterSweep& candidate_sweep : sweeps) sweep_names.push_back(candidate_sweep.get_name());
  const auto match = std::ranges::find(sweeps, argument_parts[0].toStdString(), &ParameterSweep::get_name);
  if (match == sweeps.end())
    throw InputError(
        fmt::format("--sweep: the config has no numeric parameter {}{}", quote_text(argument_parts[0].toStdString()),
                    format_suggestions(find_closest_names(argument_parts[0].toStdString(), sweep_names, 3, 0.4))));
  ParameterSweep sweep = *match;
  bool is_start_valid = argument_parts.size() == 1;
  bool is_end_valid = is_start_valid;
  if (argument_parts.size() == 3)
    sweep = {sweep.key_path, argument_parts[1].toDouble(&is_start_valid), argument_parts[2].toDouble(&is_end_valid)};
  if (!is_start_valid || !is_end_valid)
    throw InputError(fmt::format("--sweep: expected NAME.KEY=FROM:TO, such as RandomGammaGPU.gamma_range=0.5:2, got {}",
                                 quote_text(argument)));
  return sweep;
}

std::string ParameterSweep::format_value(int value_index, int value_count) const {
  const ParameterField field(key_path);
  const std::string value_text =
      field.format_value(std::lerp(start_value, end_value, value_index / std::max(1.0, value_count - 1.0)));
  return field.accepts_scalar() ? value_text : fmt::format("[{}, {}]", value_text, value_text);
}

void ContactSheet::render_cells(const std::function<void(const Cell&)>& cell_callback,
                                const std::function<void()>& check_cancelled) const {
  const Grid& grid = request.scan->image.grid;
  const ConfigText& config_text = request.config_text;
  const SliceLayout layout(grid, plane.value_or(find_largest_plane({request.get_patch_shape(), grid.affine})));
  std::optional<Range> shared_window;
  for (int cell_index = 0; cell_index < cell_count; ++cell_index) {
    check_cancelled();
    PreviewRequest cell_request = request;
    Cell cell{.seed = cell_request.seed += sweep ? 0 : cell_index,
              .sweep_value = sweep ? sweep->format_value(cell_index, cell_count) : ""};
    cell.title = to_qstring(sweep ? fmt::format("{} {}", sweep->key_path[2], cell.sweep_value)
                                  : fmt::format("seed {}", cell.seed));
    try {
      if (sweep) {
        cell_request.config = load_config(
            {config_text.source,
             make_set_value_edit(config_text.text, parse_config(config_text), sweep->key_path, cell.sweep_value)
                 .apply_to(config_text.text),
             config_text.base_directory});
        cell_request.set_override(sweep->key_path[1], Override::Force);
      }
      const PipelineResult pipeline_result = PipelineResult::from_request(cell_request, check_cancelled);
      const StageImage stage =
          StageImage::from_sample(Device(cell_request.device_name, cell_request.thread_count), pipeline_result.sample);
      // All cells of a sweep share one intensity window, so that intensity changes are visible.
      if (!sweep || !shared_window) shared_window = stage.channel_summaries.at(channel_index)->intensity_window;
      const int slice_index =
          (cursor_voxel && !cell_request.patch_source && stage.compute_voxel_offset(*cursor_voxel) >= 0
               ? *cursor_voxel
               : stage.find_focus_voxel())[layout.get_normal_axis()];
      const QSize image_size = layout.to_screen_rect(stage.box)
                                   .size()
                                   .scaled(kCellSizePixels, kCellSizePixels, Qt::KeepAspectRatio)
                                   .toSize()
                                   .expandedTo({1, 1});
      cell.image =
          layout
              .render_slice({stage, channel_index, *shared_window, label_opacity, stage.sample.labels.voxels.get()},
                            slice_index)
              .scaled(image_size, Qt::IgnoreAspectRatio, Qt::SmoothTransformation);
      cell.detail_text = to_qstring(format_applied_transforms(pipeline_result));
    } catch (const InputError& error) {
      if (!sweep) throw;
      cell.detail_text = to_qstring(error.what()).section(QStringLiteral("error: "), -1);
    }
    cell_callback(cell);
  }
}

QImage compose_contact_sheet(const std::vector<ContactSheet::Cell>& cells) {
  constexpr int kGapPixels = 8;
  constexpr int kCaptionHeightPixels = 52;
  const auto cell_count = static_cast<int>(cells.size());
  const int column_count =
      std::clamp(static_cast<int>(std::ceil(std::sqrt(1.5 * cell_count))), 1, std::max(cell_count, 1));
  QImage sheet_image(
      column_count * (kCellSizePixels + kGapPixels) + kGapPixels,
      (cell_count + column_count - 1) / column_count * (kCellSizePixels + kCaptionHeightPixels + kGapPixels) +
          kGapPixels,
      QImage::Format_RGB32);
  sheet_image.fill(theme::kViewportBackgroundColor);
  QPainter painter(&sheet_image);
  QFont font = painter.font();
  font.setPixelSize(12);
  painter.setFont(font);
  for (int cell_index = 0; cell_index < cell_count; ++cell_index) {
    const ContactSheet::Cell& cell = cells[cell_index];
    const QRect cell_rect(
        kGapPixels + cell_index % column_count * (kCellSizePixels + kGapPixels),
        kGapPixels + cell_index / column_count * (kCellSizePixels + kCaptionHeightPixels + kGapPixels), kCellSizePixels,
        kCellSizePixels);
    painter.drawImage(cell_rect.center() - cell.image.rect().center(), cell.image);
    painter.setPen(QColor(theme::kViewportTextColor));
    painter.drawText(QRect(cell_rect.left(), cell_rect.bottom() + 3, kCellSizePixels, 18), Qt::AlignHCenter,
                     cell.title);
    painter.setPen(QColor(theme::kViewportSecondaryTextColor));
    painter.drawText(QRect(cell_rect.left(), cell_rect.bottom() + 20, kCellSizePixels, 32),
                     Qt::AlignHCenter | Qt::TextWordWrap, cell.detail_text);
  }
  return sheet_image;
}

void write_png(const Path& path, const QImage& image) {
  QBuffer buffer;
  if (!image.save(&buffer, "PNG"))
    throw EnvironmentError(fmt::format("{}: cannot encode an image of {} x {} pixels as PNG", path.string(),
                                       image.width(), image.height()));
  write_file(path, {buffer.data().toStdString()});
}

}  // namespace augscope
