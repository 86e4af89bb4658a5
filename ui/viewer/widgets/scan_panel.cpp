#include "ui/viewer/widgets/scan_panel.h"

#include <set>

#include "base/text.h"
#include "datasets/scan_source.h"
#include "ops/label_counts.h"
#include "ui/common/widgets/widget_helpers.h"
#include "ui/pipeline/models/captions.h"

namespace augscope {
namespace {

std::string format_scan_info(const PreviewRequest& request, const InputSource& source) {
  const Scan& scan = *request.scan;
  const Grid& grid = scan.image.grid;
  const Grid& stored_grid = request.metadata.stored_grid ? *request.metadata.stored_grid : grid;
  const auto label_count = std::ranges::count_if(scan.labels.values, [](int label) { return label > 0; });
  std::vector<std::string> lines{
      Path(scan.image.name).filename(),
      fmt::format("{}, {}, {} mm", format_dimensions(stored_grid.get_file_shape()), stored_grid.get_orientation_code(),
                  format_dimensions(stored_grid.get_spacing())),
      fmt::format("Array axes in the pipeline: 0 {}, 1 {}, 2 {}", grid.get_anatomical_axis_name(0),
                  grid.get_anatomical_axis_name(1), grid.get_anatomical_axis_name(2)),
      !scan.labels ? "No labels" : fmt::format("{}{}", label_count, label_count == 1 ? " label" : " labels")};
  if (const LabelPairs label_pairs = Pipeline(request.config).get_label_pairs(request.metadata.anatomy);
      scan.labels && !label_pairs.empty())
    lines.back() += "; left/right pairs " + format_label_pairs(label_pairs);
  if (source.replay)
    lines.push_back(fmt::format("{}{} of {}", source.replay->use_saved_batch ? "Non-finite step " : "Step ",
                                source.replay->step, source.replay->run_directory.path.string()));
  if (!request.patch_source) {
    lines.push_back(
        fmt::format("Original grid, not resampled ({}).", describe_normalization(request.normalization_mode)));
    if (scan.image.name == kPhantomName)
      lines.emplace_back(
          "\nThis is the built-in phantom. Drop your own scan, labels, config or dataset on the window.");
    return join(lines, "\n");
  }
  const Plans& plans = request.patch_source->plans;
  std::vector<std::string> scheme_names;
  for (const ChannelNormalization& normalization : plans.channel_normalizations)
    scheme_names.emplace_back(ChannelNormalization::kSchemeNames.at(static_cast<std::size_t>(normalization.scheme)));
  lines.push_back(fmt::format("Preprocessed as in training: patch size {}, spacing {} mm, {}",
                              format_dimensions(Index3{plans.patch_size.d, plans.patch_size.h, plans.patch_size.w}),
                              format_dimensions(plans.spacing), join(scheme_names)));
  const Path& plans_path = request.patch_source->plans_path;
  lines.push_back("Plans: " + (plans_path.empty() ? "planned from the dataset" : plans_path.string()));
  return join(lines, "\n");
}

void set_text_if_changed(QPlainTextEdit& text_edit, const std::string& text) {
  if (text_edit.toPlainText() != to_qstring(text)) text_edit.setPlainText(to_qstring(text));
}

}  // namespace

ScanPanel::ScanPanel(const InputModel& input_model, ViewState& view_state, QWidget* parent)
    : QTabWidget(parent),
      input_model_(input_model),
      view_state_(view_state),
      info_page_(create_text_page("scan")),
      label_table_(create_table(this, "labels", {tr("Label"), tr("Input, ml"), tr("A"), tr("B"), tr("Occluded")}, 0)),
      warnings_page_(create_text_page("warnings")) {
  setObjectName(QStringLiteral("scan tabs"));
  setDocumentMode(true);
  addTab(info_page_, tr("Scan"));
  addTab(label_table_, tr("Labels"));
  addTab(warnings_page_, tr("Warnings"));
  label_table_->setToolTip(
      tr("The volume of each label at the input and in the two stages, and the fraction that the crop occluded"));
  label_table_->setIconSize({10, 10});
  warnings_page_->setPlaceholderText(tr("None"));
  connect(&view_state, &ViewState::stages_changed, this, &ScanPanel::show_scan_info);
  connect(&input_model, &InputModel::model_changed, this, [this] {
    if (view_state_.get_preview() != nullptr) show_scan_info();
  });
  connect(&view_state, &ViewState::stages_changed, this, &ScanPanel::show_label_volumes);
}

QPlainTextEdit* ScanPanel::create_text_page(const char* object_name) {
  auto* page = new QPlainTextEdit(this);
  page->setObjectName(QLatin1StringView(object_name));
  page->setReadOnly(true);
  page->setFocusPolicy(Qt::ClickFocus);
  page->setFrameShape(QFrame::NoFrame);
  return page;
}

void ScanPanel::show_scan_info() {
  const Preview& preview = *view_state_.get_preview();
  set_text_if_changed(*info_page_, format_scan_info(preview.request, input_model_.get_source()));
  std::vector<std::string> warnings;
  for (const std::string& warning : preview.request.scan->image.warnings) warnings.push_back("Scan: " + warning);
  if (const std::shared_ptr<const Model>& model = input_model_.get_model()) {
    for (const std::string& warning : model->get_warnings()) warnings.push_back("Model: " + warning);
  }
  for (const AnatomyWarning& warning : preview.anatomy_warnings) warnings.push_back("Config: " + warning.message);
  if (!preview.removed_labels.empty())
    warnings.push_back(fmt::format("Config: this draw removes all voxels of {} {}",
                                   preview.removed_labels.size() > 1 ? "labels" : "label",
                                   join_truncated(preview.removed_labels)));
  set_text_if_changed(*warnings_page_, join(warnings, "\n\n"));
  setTabText(2, warnings.empty() ? tr("Warnings") : tr("Warnings (%1)").arg(warnings.size()));
  setTabIcon(2, warnings.empty() ? QIcon() : theme::create_icon("warning", theme::ColorRole::Warning));
}

void ScanPanel::show_label_volumes() {
  const Preview& preview = *view_state_.get_preview();
  const double voxel_volume_ml = std::abs(preview.grid.affine.compute_determinant()) / 1000;
  const std::optional<LabelScheme>& label_scheme = preview.request.metadata.label_scheme;
  // A flip can exchange a label for one that the input lacks.
  std::set<int> labels;
  for (const StageImage* stage :
       {preview.stages.data(), &view_state_.get_stage(Side::A), &view_state_.get_stage(Side::B)}) {
    for (const auto& [label, voxel_count] : stage->label_voxel_counts) labels.insert(label);
  }
  int row_count = 0;
  for (const int label : labels) {
    QTreeWidgetItem* row_item = row_count < label_table_->topLevelItemCount() ? label_table_->topLevelItem(row_count)
                                                                              : new QTreeWidgetItem(label_table_);
    ++row_count;
    std::string label_name = fmt::format("{}", label);
    if (label_scheme && !label_scheme->has_regions()) {
      const auto structure =
          std::ranges::find(label_scheme->structures, std::vector{label}, &LabelScheme::Structure::label_values);
      if (structure != label_scheme->structures.end()) label_name += " " + structure->name;
    }
    row_item->setText(0, to_qstring(label_name));
    row_item->setData(0, Qt::DecorationRole, QColor(get_label_color(label)));
    for (const auto& [column, stage] : {std::pair{1, preview.stages.data()},
                                        {2, &view_state_.get_stage(Side::A)},
                                        {3, &view_state_.get_stage(Side::B)}}) {
      const LabelCounts& voxel_counts = stage->label_voxel_counts;
      row_item->setText(column, voxel_counts.contains(label)
                                    ? to_qstring(format_number(voxel_counts.at(label) * voxel_volume_ml))
                                    : tr("absent"));
      row_item->setData(column, Qt::ForegroundRole,
                        voxel_counts.contains(label) ? QVariant() : theme::get_color(theme::ColorRole::Error));
    }
    row_item->setText(4, preview.occluded_fractions.contains(label)
                             ? QStringLiteral("%1 %").arg(qRound(100 * preview.occluded_fractions.at(label)))
                             : QString());
    for (int column = 1; column < 5; ++column) row_item->setTextAlignment(column, Qt::AlignRight | Qt::AlignVCenter);
  }
  while (label_table_->topLevelItemCount() > row_count) delete label_table_->takeTopLevelItem(row_count);
}

}  // namespace augscope
