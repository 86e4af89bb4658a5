// Form widgets for the parameters that refer to the anatomy: flip axes and label pairs.
#pragma once

#include <QCheckBox>
#include <QComboBox>
#include <QVBoxLayout>

#include "base/json.h"
#include "image/anatomy.h"

namespace augscope {

/// One check box for each anatomical axis and each array axis.
class FlipAxesEditor : public QWidget {
  Q_OBJECT

 public:
  explicit FlipAxesEditor(QWidget* parent);

  /// Displays `value`, which is one axis or a list of axes.
  void show_value(const Json& value);

 Q_SIGNALS:
  void value_edited(const Json& value);

 private:
  Json axes_ = Json::array();
  std::vector<std::pair<Json, QCheckBox*>> axis_checkboxes_;
};

/// Selects whether the label pairs come from the label names or from a list, and edits that list.
class LabelPairsEditor : public QWidget {
  Q_OBJECT

 public:
  explicit LabelPairsEditor(QWidget* parent);

  /// Displays `value`, which is null or a list of pairs. Any other value leaves the source unselected.
  void show_value(const Json& value);

 Q_SIGNALS:
  /// `value` is null if the pairs come from the label names.
  void value_edited(const Json& value);

 private:
  enum Source : std::uint8_t { kLabelNames, kNoPairs, kList };

  void append_pair();
  [[nodiscard]] QWidget* create_pair_row(std::size_t pair_index);

  LabelPairs label_pairs_;
  QVBoxLayout* column_layout_ = new QVBoxLayout(this);
  QComboBox* source_combo_;
  QWidget* add_button_;
  std::vector<QWidget*> pair_rows_;
};

}  // namespace augscope
