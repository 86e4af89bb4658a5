// Table of the config's transforms: enable and force check boxes, probability, applied state and sampled parameter
// values.
#pragma once

#include <QTreeWidget>

#include "ui/pipeline/models/preview_controller.h"

namespace augscope {

class TransformList : public QTreeWidget {
  Q_OBJECT

 public:
  enum Column : std::uint8_t { kNameColumn, kForceColumn, kProbabilityColumn, kSampledValuesColumn, kTimeColumn };

  TransformList(PreviewSettings& settings, const PreviewController& preview_controller, QWidget* parent);

  /// Returns the row of `transform_name`, or null if the config has no such transform.
  [[nodiscard]] QTreeWidgetItem* find_row(const std::string& transform_name) const;

 Q_SIGNALS:
  void transform_selected(const std::string& transform_name);

 private:
  void rebuild_rows();
  void show_request();
  void show_preview();
  void handle_item_changed(QTreeWidgetItem* row_item, int column);

  PreviewSettings& settings_;
  const PreviewController& preview_controller_;
  std::shared_ptr<const Config> config_;
  std::map<std::string, QTreeWidgetItem*> rows_by_name_;
  bool is_updating_ = false;
};

}  // namespace augscope
