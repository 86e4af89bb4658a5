#include "ui/pipeline/widgets/normalization_panel.h"

#include "ui/common/widgets/widget_helpers.h"
#include "ui/pipeline/models/captions.h"

namespace augscope {
namespace {

/// Sets the texts of row `row_index` of `table`, and appends the row if it does not exist.
QTreeWidgetItem* update_table_row(QTreeWidget* table, int row_index, bool is_selected, const QStringList& cell_texts) {
  QTreeWidgetItem* row_item =
      row_index < table->topLevelItemCount() ? table->topLevelItem(row_index) : new QTreeWidgetItem(table);
  row_item->setIcon(0, is_selected ? theme::create_icon("fired", theme::ColorRole::Success)
                                   : theme::create_icon("skipped", theme::ColorRole::Muted));
  for (int column = 0; column < cell_texts.size(); ++column) row_item->setText(column, cell_texts[column]);
  return row_item;
}

}  // namespace

NormalizationPanel::NormalizationPanel(const PreviewController& preview_controller, const InputModel& input_model,
                                       const NormalizationFrequencies& frequencies, PreviewSettings& settings,
                                       ViewState& view_state, JobTracker& job_tracker, QWidget* parent)
    : QWidget(parent),
      view_state_(view_state),
      frequencies_(frequencies),
      statistics_(new NormalizationStatistics(preview_controller, input_model, job_tracker, this)),
      scheme_label_(theme::create_plain_label(this, "scheme")),
      details_label_(theme::create_plain_label(this, "measured")),
      frequency_table_(create_table(this, "shares", {tr("Scheme"), tr("Config"), tr("Observed"), tr("Skipped")}, 0)),
      sample_table_(create_table(this, "samples", {tr("Sample"), tr("Scheme"), tr("Parameters")}, 2)) {
  QFont title_font = font();
  title_font.setPointSizeF(1.3 * title_font.pointSizeF());
  title_font.setBold(true);
  scheme_label_->setFont(title_font);
  details_label_->setWordWrap(true);
  details_label_->setContentsMargins(8, 0, 6, 4);
  frequency_table_->setToolTip(
      tr("The probability that the config samples each scheme, and the fractions of the draws on this scan in which "
         "the scheme was applied or its guard skipped it"));
  tab_widget_->setObjectName(QStringLiteral("normalization tabs"));
  tab_widget_->setDocumentMode(true);
  tab_widget_->addTab(frequency_table_, tr("Frequencies"));
  tab_widget_->addTab(sample_table_, tr("Samples"));
  set_column_layout(
      this,
      {create_row_widget(this, {create_caption_label(this, tr("Normalization")), scheme_label_}, scheme_label_),
       details_label_, tab_widget_},
      tab_widget_);
  connect(&view_state, &ViewState::stages_changed, this, &NormalizationPanel::show_scheme);
  connect(statistics_, &NormalizationStatistics::statistics_changed, this, &NormalizationPanel::show_sample_reports);
  connect(&frequencies, &NormalizationFrequencies::table_changed, this, &NormalizationPanel::show_frequencies);
  connect(sample_table_, &QTreeWidget::itemClicked, this, [this, &settings](QTreeWidgetItem* row_item) {
    settings.set_sample_index(sample_table_->indexOfTopLevelItem(row_item));
  });
}

void NormalizationPanel::show_scheme() {
  const Preview& preview = *view_state_.get_preview();
  const NormalizationReport report = NormalizationReport::from_trace(
      *preview.request.config, preview.trace, preview.statuses, preview.grid, view_state_.get_channel_index());
  scheme_label_->setText(to_qstring(report.title));
  details_label_->setText(to_qstring(report.detail_text));
  show_frequencies();
  show_sample_reports();
}

void NormalizationPanel::show_frequencies() {
  const NormalizationFrequencies::Table& table = frequencies_.get_table();
  const auto format_count = [&](int count) {
    return table.draw_count > 0 ? to_qstring(format_percent(1.0 * count / table.draw_count)) : QStringLiteral("…");
  };
  frequency_table_->headerItem()->setText(
      2, table.draw_count > 0 ? tr("In %1 draws").arg(table.draw_count) : tr("Observed"));
  int row_count = 0;
  for (const NormalizationFrequencies::Row& row : table.rows) {
    QTreeWidgetItem* row_item = update_table_row(
        frequency_table_, row_count++, to_qstring(row.title) == scheme_label_->text(),
        {to_qstring(row.title), to_qstring(format_percent(row.probability)), format_count(row.applied_count),
         row.skipped_count > 0 ? format_count(row.skipped_count) : QString()});
    for (const int column : {1, 2, 3}) row_item->setTextAlignment(column, Qt::AlignRight | Qt::AlignVCenter);
    row_item->setForeground(3, theme::get_color(theme::ColorRole::Warning));
    row_item->setToolTip(3, to_qstring(row.skip_reason));
  }
  while (frequency_table_->topLevelItemCount() > row_count) delete frequency_table_->takeTopLevelItem(row_count);
}

void NormalizationPanel::show_sample_reports() {
  int row_count = 0;
  for (const std::optional<NormalizationReport>& report : statistics_->get_sample_reports()) {
    const bool is_displayed =
        view_state_.get_preview() != nullptr && view_state_.get_preview()->request.sample_index == row_count;
    QTreeWidgetItem* row_item =
        update_table_row(sample_table_, row_count, is_displayed,
                         {QString::number(row_count), report ? to_qstring(report->title) : QStringLiteral("…"),
                          report ? to_qstring(report->detail_text) : QString()});
    row_item->setToolTip(2, theme::format_plain_tooltip(row_item->text(2)));
    ++row_count;
  }
  while (sample_table_->topLevelItemCount() > row_count) delete sample_table_->takeTopLevelItem(row_count);
  tab_widget_->setTabText(1, row_count == 1 ? tr("1 sample") : tr("%1 samples").arg(row_count));
}

}  // namespace augscope
