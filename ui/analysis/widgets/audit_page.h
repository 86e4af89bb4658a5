// Page for an audit report: each model's Dice by shift and strength. Clicking a score opens the case with the lowest
// Dice.
#pragma once

#include <QLabel>
#include <QStackedWidget>
#include <QTreeWidget>

#include "ui/analysis/models/audit_model.h"
#include "ui/common/widgets/banner.h"
#include "ui/common/widgets/chart_view.h"
#include "ui/input/models/preview_input.h"

namespace augscope {

class AuditPage : public QStackedWidget {
  Q_OBJECT

 public:
  /// `open_action` is shown as a button while no report is open.
  AuditPage(const AuditModel& audit_model, QAction* open_action, QWidget* parent);

 Q_SIGNALS:
  void case_requested(const AuditSelection& selection);

 private:
  void show_report();
  void add_score_row(std::size_t shift_index, std::size_t level_index);
  void show_chart(std::size_t shift_index);
  void open_nearest_point(double strength, double dice);

  const AuditModel& audit_model_;
  std::shared_ptr<const AuditReport> report_;
  std::size_t shift_index_ = 0;  ///< Index of the shift plotted in `chart_view_`.
  Banner* notes_banner_ = new Banner("audit notes", theme::ColorRole::Warning, this);
  QLabel* description_label_;
  QTreeWidget* summary_table_;
  QTreeWidget* score_table_;
  ChartView* chart_view_ = new ChartView(this);
};

}  // namespace augscope
