#include "ui/analysis/widgets/audit_page.h"

#include <QHeaderView>
#include <QSplitter>

#include "analysis/audit/report_formatting.h"
#include "base/text.h"
#include "ui/common/models/qstring_conversion.h"
#include "ui/common/widgets/theme.h"
#include "ui/common/widgets/widget_helpers.h"

namespace augscope {
namespace {

constexpr int kFirstModelColumn = 2;
constexpr int kShiftRole = Qt::UserRole;
constexpr int kLevelRole = Qt::UserRole + 1;

void reset_table_columns(QTreeWidget& table, const QStringList& header_labels) {
  table.clear();
  table.setColumnCount(static_cast<int>(header_labels.size()));
  table.setHeaderLabels(header_labels);
  table.setHorizontalScrollBarPolicy(Qt::ScrollBarAsNeeded);
  table.header()->setSectionResizeMode(QHeaderView::ResizeToContents);
}

QStringList to_string_list(const std::vector<std::string>& row) {
  QStringList cell_texts;
  for (const std::string& cell_text : row) cell_texts << to_qstring(cell_text);
  return cell_texts;
}

}  // namespace

AuditPage::AuditPage(const AuditModel& audit_model, QAction* open_action, QWidget* parent)
    : QStackedWidget(parent),
      audit_model_(audit_model),
      description_label_(theme::create_plain_label(this, "audit about", true)),
      summary_table_(create_table(this, "audit summary", {QString()}, 0)),
      score_table_(create_table(this, "audit scores", {QString()}, 0)) {
  addWidget(create_empty_state_widget(this,
                                      tr("Evaluate a model's robustness to contrast and scanner shifts.\n"
                                         "`augscope audit MODEL DATASET` writes the report."),
                                      {open_action}));
  description_label_->setWordWrap(true);
  score_table_->setSelectionMode(QAbstractItemView::SingleSelection);
  score_table_->setFocusPolicy(Qt::StrongFocus);
  chart_view_->setToolTip(tr("Click to open the worst case at the nearest point"));
  auto* splitter = new QSplitter(Qt::Vertical, this);
  splitter->setObjectName(QStringLiteral("audit rows"));
  splitter->addWidget(score_table_);
  splitter->addWidget(chart_view_);
  splitter->setSizes({550, 450});
  auto* page = new QWidget(this);
  set_column_layout(
      page,
      {notes_banner_, summary_table_, create_row_widget(this, {description_label_}, description_label_), splitter},
      splitter);
  addWidget(page);

  connect(&audit_model, &AuditModel::report_opened, this, &AuditPage::show_report);
  connect(score_table_, &QTreeWidget::currentItemChanged, this, [this](const QTreeWidgetItem* row_item) {
    if (row_item != nullptr) show_chart(row_item->data(0, kShiftRole).toULongLong());
  });
  connect(score_table_, &QTreeWidget::itemClicked, this, [this](const QTreeWidgetItem* row_item, int column) {
    if (column >= kFirstModelColumn)
      Q_EMIT case_requested({report_, row_item->data(0, kShiftRole).toULongLong(),
                             row_item->data(0, kLevelRole).toULongLong(),
                             static_cast<std::size_t>(column - kFirstModelColumn)});
  });
  connect(chart_view_, &ChartView::clicked, this, &AuditPage::open_nearest_point);
}

void AuditPage::show_report() {
  score_table_->clear();
  report_ = audit_model_.get_report();
  notes_banner_->hide();
  for (const std::string& error : report_->errors)
    notes_banner_->append_message(tr("Not scored: %1").arg(to_qstring(error)));
  for (const std::string& warning : report_->warnings) notes_banner_->append_message(to_qstring(warning));
  const std::vector<std::vector<std::string>> summary_rows = make_summary_table(*report_);
  reset_table_columns(*summary_table_, to_string_list(summary_rows[0]));
  for (const std::vector<std::string>& row : summary_rows | std::views::drop(1)) {
    auto* item = new QTreeWidgetItem(summary_table_, to_string_list(row));
    item->setForeground(0, QColor(Chart::get_series_color(summary_table_->topLevelItemCount() - 1)));
  }
  summary_table_->setFixedHeight(summary_table_->header()->sizeHint().height() + 18 +
                                 std::min(summary_table_->topLevelItemCount(), 8) * summary_table_->sizeHintForRow(0));
  description_label_->setText(tr("Mean Dice over %1 %2%3. • marks a shift that the model trained with; gray rows are "
                                 "excluded from the summary. Click a score to open its worst case.")
                                  .arg(report_->cases.size())
                                  .arg(report_->cases.size() == 1 ? tr("case") : tr("cases"),
                                       report_->is_held_out ? tr(" held out from training") : QString()));
  QStringList header_labels{tr("Shift"), tr("Strength")};
  for (const AuditReport::ModelInfo& model_info : report_->models)
    header_labels << fontMetrics().elidedText(to_qstring(model_info.name), Qt::ElideMiddle, 170);
  reset_table_columns(*score_table_, header_labels);
  for (std::size_t shift_index = 0; shift_index < report_->shifts.size(); ++shift_index) {
    for (std::size_t level_index = 0; level_index < report_->shifts[shift_index].levels.size(); ++level_index)
      add_score_row(shift_index, level_index);
  }
  score_table_->setCurrentItem(score_table_->topLevelItem(std::min(1, score_table_->topLevelItemCount() - 1)));
  setCurrentIndex(1);
}

void AuditPage::add_score_row(std::size_t shift_index, std::size_t level_index) {
  const AuditReport::ShiftResult& shift_result = report_->shifts[shift_index];
  const AuditReport::Level& level = shift_result.levels[level_index];
  auto* item =
      new QTreeWidgetItem(score_table_, {level_index == 0 ? to_qstring(shift_result.name) : QString(),
                                         shift_index > 0 ? tr("%1 %").arg(qRound(100 * level.strength)) : QString()});
  item->setData(0, kShiftRole, static_cast<qulonglong>(shift_index));
  item->setData(0, kLevelRole, static_cast<qulonglong>(level_index));
  for (std::size_t model_index = 0; model_index < level.model_scores.size(); ++model_index) {
    const AuditReport::CaseScores& scores = level.model_scores[model_index];
    const int column = kFirstModelColumn + static_cast<int>(model_index);
    const double dice_drop = std::clamp(
        report_->get_clean_scores().model_scores[model_index].compute_mean_dice() - scores.compute_mean_dice(), 0.0,
        0.5);
    item->setText(column,
                  to_qstring(format_score(scores.compute_mean_dice()) +
                             (shift_index > 0 && shift_result.seen_in_training[model_index] == true ? " •" : "")));
    if (dice_drop > 0.01) item->setBackground(column, QColor(224, 90, 60, qRound(20 + 240 * dice_drop)));
    item->setToolTip(column, theme::format_plain_tooltip(to_qstring(fmt::format(
                                 "{}\nWorst case: {}, Dice {}{}", report_->models[model_index].name,
                                 report_->cases[scores.find_min_dice_case_index()].name,
                                 format_score(scores.dice_by_case[scores.find_min_dice_case_index()]),
                                 model_index > 0 ? "\nDifference from the first model: " +
                                                       format_interval(compare_with_baseline(level, model_index))
                                                 : ""))));
  }
  for (int column = 0; shift_index > 0 && !shift_result.is_in_aggregate() && column < item->columnCount(); ++column)
    item->setForeground(column, QColor(0x8A8F99));
}

void AuditPage::show_chart(std::size_t shift_index) {
  shift_index_ = shift_index;
  chart_view_->show_chart(make_shift_chart(*report_, report_->shifts[shift_index]),
                          tr("No case has a foreground label"));
}

void AuditPage::open_nearest_point(double strength, double dice) {
  AuditSelection nearest_selection{report_};
  double min_distance = HUGE_VAL;
  const std::vector<Series>& series_list = chart_view_->get_chart().series;
  for (std::size_t model_index = 0; model_index < series_list.size(); ++model_index) {
    for (std::size_t point_index = 0; point_index < series_list[model_index].points.size(); ++point_index) {
      const auto [x, y] = series_list[model_index].points[point_index];
      // The strength difference dominates the distance. Point 0 of each series is the unshifted score.
      const double distance = std::abs(x - strength) + std::abs(y - dice);
      if (!(distance < min_distance)) continue;
      min_distance = distance;
      nearest_selection = {report_, point_index > 0 ? shift_index_ : 0, point_index > 0 ? point_index - 1 : 0,
                           model_index};
    }
  }
  Q_EMIT case_requested(nearest_selection);
}

}  // namespace augscope
