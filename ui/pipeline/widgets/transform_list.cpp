#include "ui/pipeline/widgets/transform_list.h"

#include <QHeaderView>
#include <QScopedValueRollback>
#include <QScrollBar>

#include "base/text.h"
#include "ui/common/widgets/theme.h"
#include "ui/pipeline/models/captions.h"

namespace augscope {
namespace {

QString get_group_heading(const Config& config, std::size_t stage_index, const TransformDescriptor& descriptor) {
  const Stage& stage = config.layout.stages[stage_index];
  if (descriptor.section == Section::Cpu) return TransformList::tr("CPU section (shared)");
  if (stage_index < config.layout.shared_end_index) return TransformList::tr("Geometry (shared)");
  if (descriptor.group == Group::Occ) return TransformList::tr("Occlusion");
  if (descriptor.group == Group::Norm)
    return stage.select_one ? TransformList::tr("Normalization, one of") : TransformList::tr("Normalization");
  if (stage.kind != Stage::Kind::Bucket)
    return descriptor.group == Group::Geo ? TransformList::tr("Geometry") : TransformList::tr("Appearance");
  return (stage.random_order ? TransformList::tr("%1 bucket, in random order") : TransformList::tr("%1 bucket"))
      .arg(to_qstring(stage.bucket_name).toUpper());
}

}  // namespace

TransformList::TransformList(PreviewSettings& settings, const PreviewController& preview_controller, QWidget* parent)
    : QTreeWidget(parent), settings_(settings), preview_controller_(preview_controller) {
  setObjectName(QStringLiteral("transforms"));
  setHeaderLabels({tr("Transform"), tr("Force"), tr("Prob."), tr("Values"), tr("ms")});
  setRootIsDecorated(false);
  setItemsExpandable(false);
  setIndentation(2);
  setUniformRowHeights(true);
  setFrameShape(NoFrame);
  setHorizontalScrollBarPolicy(Qt::ScrollBarAlwaysOff);
  header()->setStretchLastSection(false);
  header()->setSectionsMovable(false);
  header()->setMinimumSectionSize(30);
  for (const int column : {kNameColumn, kForceColumn, kProbabilityColumn, kTimeColumn})
    header()->setSectionResizeMode(column, QHeaderView::ResizeToContents);
  header()->setSectionResizeMode(kSampledValuesColumn, QHeaderView::Stretch);
  connect(&preview_controller, &PreviewController::request_changed, this, &TransformList::show_request);
  connect(&preview_controller, &PreviewController::preview_changed, this, &TransformList::show_preview);
  connect(this, &QTreeWidget::itemChanged, this, &TransformList::handle_item_changed);
  connect(this, &QTreeWidget::currentItemChanged, this, [this](const QTreeWidgetItem* row_item) {
    if (row_item != nullptr && row_item->parent() != nullptr && !is_updating_)
      Q_EMIT transform_selected(row_item->data(kNameColumn, Qt::UserRole).toString().toStdString());
  });
  show_request();
}

QTreeWidgetItem* TransformList::find_row(const std::string& transform_name) const {
  return rows_by_name_.contains(transform_name) ? rows_by_name_.at(transform_name) : nullptr;
}

void TransformList::rebuild_rows() {
  clear();
  rows_by_name_.clear();
  QTreeWidgetItem* group_item = nullptr;
  for (std::size_t stage_index = 0; stage_index < config_->layout.stages.size(); ++stage_index) {
    for (const int transform_index : config_->layout.stages[stage_index].transform_indices) {
      const TransformDescriptor& descriptor = *config_->transforms[transform_index].descriptor;
      if (const QString heading = get_group_heading(*config_, stage_index, descriptor);
          group_item == nullptr || group_item->text(kNameColumn) != heading) {
        group_item = new QTreeWidgetItem(this, {heading});
        QFont bold_font = font();
        bold_font.setBold(true);
        group_item->setFont(kNameColumn, bold_font);
        group_item->setFlags(Qt::ItemIsEnabled);
        group_item->setFirstColumnSpanned(true);
        group_item->setExpanded(true);
      }
      auto* row_item = rows_by_name_[descriptor.name] = new QTreeWidgetItem(group_item, {to_qstring(descriptor.title)});
      row_item->setData(kNameColumn, Qt::UserRole, to_qstring(descriptor.name));
      row_item->setIcon(kNameColumn, theme::create_icon("skipped", theme::ColorRole::Muted));
      row_item->setSizeHint(kSampledValuesColumn, {0, fontMetrics().height() + 4});
      row_item->setTextAlignment(kTimeColumn, Qt::AlignRight | Qt::AlignVCenter);
      row_item->setToolTip(kNameColumn, theme::format_plain_tooltip(
                                            to_qstring(fmt::format("{}\n{}", descriptor.name, descriptor.summary))));
      row_item->setToolTip(kForceColumn, tr("Apply this transform in every draw"));
      row_item->setText(kProbabilityColumn,
                        to_qstring(format_percent(config_->compute_apply_probability(transform_index))));
      row_item->setTextAlignment(kProbabilityColumn, Qt::AlignRight | Qt::AlignVCenter);
      row_item->setToolTip(kProbabilityColumn,
                           config_->has_batch_shared_parameters(transform_index)
                               ? tr("Probability of applying. Parameters are sampled once per batch")
                               : tr("Probability of applying. Parameters are sampled per sample"));
    }
  }
}

void TransformList::show_request() {
  const QScopedValueRollback update_guard(is_updating_, true);
  const PreviewRequest request = preview_controller_.make_request();
  if (request.config && std::exchange(config_, request.config) != request.config) {
    const int scroll_position = verticalScrollBar()->value();
    rebuild_rows();
    doItemsLayout();
    verticalScrollBar()->setValue(scroll_position);
  }
  for (const auto& [transform_name, row_item] : rows_by_name_) {
    const Override override_mode =
        request.overrides.contains(transform_name) ? request.overrides.at(transform_name) : Override::None;
    row_item->setCheckState(kNameColumn, override_mode == Override::Skip ? Qt::Unchecked : Qt::Checked);
    row_item->setCheckState(kForceColumn, override_mode == Override::Force ? Qt::Checked : Qt::Unchecked);
  }
}

void TransformList::show_preview() {
  const QScopedValueRollback update_guard(is_updating_, true);
  const Preview& preview = *preview_controller_.get_preview();
  for (std::size_t step_index = 0; step_index < preview.trace.steps.size(); ++step_index) {
    const TraceStep& step = preview.trace.steps[step_index];
    QTreeWidgetItem* row_item = find_row(step.get_name());
    if (row_item == nullptr) continue;
    const bool is_skipped_by_guard = !describe_skip_reason(preview.statuses[step_index]).empty();
    QString values_text = row_item->checkState(kNameColumn) == Qt::Checked ? tr("not fired") : tr("off");
    if (step.is_applied)
      values_text = to_qstring(format_step_caption(step, preview.statuses[step_index], preview.grid));
    row_item->setIcon(kNameColumn, !step.is_applied      ? theme::create_icon("skipped", theme::ColorRole::Muted)
                                   : is_skipped_by_guard ? theme::create_icon("close", theme::ColorRole::Warning)
                                                         : theme::create_icon("fired", theme::ColorRole::Success));
    row_item->setText(kTimeColumn, step.is_applied ? QString::number(preview.step_times_ms[step_index], 'f',
                                                                     preview.step_times_ms[step_index] < 10 ? 1 : 0)
                                                   : QString());
    row_item->setText(kSampledValuesColumn, values_text.isEmpty() ? tr("fired") : values_text);
    row_item->setToolTip(kSampledValuesColumn, theme::format_plain_tooltip(row_item->text(kSampledValuesColumn)));
    for (const int column : {kNameColumn, kProbabilityColumn, kSampledValuesColumn})
      row_item->setForeground(column,
                              theme::get_color(step.is_applied ? theme::ColorRole::Text : theme::ColorRole::Muted));
  }
}

void TransformList::handle_item_changed(QTreeWidgetItem* row_item, int column) {
  if (is_updating_ || !preview_controller_.get_config()) return;
  const bool is_checked = row_item->checkState(column) == Qt::Checked;
  const Override override_mode = column == kForceColumn ? (is_checked ? Override::Force : Override::None)
                                                        : (is_checked ? Override::None : Override::Skip);
  settings_.set_override(row_item->data(kNameColumn, Qt::UserRole).toString().toStdString(), override_mode);
}

}  // namespace augscope
