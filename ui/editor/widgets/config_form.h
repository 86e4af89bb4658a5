// Form that edits one config block at a time, generated from the parameter declarations.
#pragma once

#include <QComboBox>
#include <QScrollArea>

#include "ui/editor/widgets/field_row.h"

namespace augscope {

class ConfigForm : public QWidget {
  Q_OBJECT

 public:
  ConfigForm(ConfigDocument& config, JobTracker& job_tracker, QWidget* parent);

  /// Displays the config block at `block_path`: a transform block, `pipeline` or `loss`.
  void show_block(const KeyPath& block_path);

 protected:
  void showEvent(QShowEvent* event) override;

 private:
  [[nodiscard]] QWidget* make_add_button();
  void refresh_form();
  void rebuild_fields();
  void add_fields(QBoxLayout& column_layout, const KeyPath& block_path, const ValueType& type);

  ConfigDocument& config_;
  JobTracker& job_tracker_;
  QComboBox* block_combo_;
  QWidget* remove_button_;
  QWidget* toolbar_;
  QLabel* summary_label_;
  QScrollArea* scroll_area_ = new QScrollArea(this);
  std::vector<KeyPath> block_paths_;
  KeyPath current_block_path_;
  bool is_stale_ = true;
  std::vector<std::function<void()>> refresh_callbacks_;
};

}  // namespace augscope
