// Panel with the scan's metadata, the volume of each label at the input and in stages A and B, and the warnings.
#pragma once

#include <QPlainTextEdit>
#include <QTabWidget>
#include <QTreeWidget>

#include "ui/input/models/input_model.h"
#include "ui/viewer/models/view_state.h"

namespace augscope {

class ScanPanel : public QTabWidget {
  Q_OBJECT

 public:
  ScanPanel(const InputModel& input_model, ViewState& view_state, QWidget* parent);

 private:
  [[nodiscard]] QPlainTextEdit* create_text_page(const char* object_name);
  void show_scan_info();
  void show_label_volumes();

  const InputModel& input_model_;
  ViewState& view_state_;
  QPlainTextEdit* info_page_;
  QTreeWidget* label_table_;
  QPlainTextEdit* warnings_page_;
};

}  // namespace augscope
