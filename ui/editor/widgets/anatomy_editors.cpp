#include "ui/editor/widgets/anatomy_editors.h"

#include <QGridLayout>

#include "base/limits.h"
#include "ui/common/widgets/widget_helpers.h"

namespace augscope {
namespace {

bool is_label_pair_list(const Json& value) {
  return value.is_array() && std::ranges::all_of(value, [](const Json& item) {
           return item.is_array() && item.size() == 2 && std::ranges::all_of(item, [](const Json& label) {
                    return label.is_number_integer() && label >= 1 && label <= limits::kMaxLabel;
                  });
         });
}

}  // namespace

FlipAxesEditor::FlipAxesEditor(QWidget* parent) : QWidget(parent) {
  auto* grid_layout = new QGridLayout(this);
  grid_layout->setContentsMargins({});
  grid_layout->setSpacing(3);
  const auto add_checkbox = [&](const Json& axis, const QString& tooltip, int row, int column) {
    auto* checkbox = new QCheckBox(to_qstring(dump_json(axis)).remove(u'"'), this);
    checkbox->setObjectName(checkbox->text());
    checkbox->setToolTip(tooltip);
    grid_layout->addWidget(checkbox, row, column);
    axis_checkboxes_.emplace_back(axis, checkbox);
    connect(checkbox, &QCheckBox::clicked, this, [this, axis](bool is_checked) {
      Json edited_axes = axes_;
      std::erase(edited_axes.get_ref<Json::array_t&>(), axis);
      if (is_checked) edited_axes.push_back(axis);
      Q_EMIT value_edited(edited_axes);
    });
  };
  const QStringList descriptions{tr("Left–right"), tr("Anterior–posterior"), tr("Superior–inferior")};
  for (int axis = 0; axis < 3; ++axis)
    add_checkbox(kAnatomicalAxisNames.at(axis), tr("%1, in any axis order").arg(descriptions[axis]), 0, axis);
  for (int axis = 0; axis < 3; ++axis)
    add_checkbox(axis, tr("Array axis %1, whose direction depends on the axis order").arg(axis), 1, axis);
}

void FlipAxesEditor::show_value(const Json& value) {
  axes_ = value.is_array() ? value : value.is_null() ? Json::array() : Json::array({value});
  for (const auto& [axis, checkbox] : axis_checkboxes_) checkbox->setChecked(std::ranges::count(axes_, axis) > 0);
}

LabelPairsEditor::LabelPairsEditor(QWidget* parent)
    : QWidget(parent),
      source_combo_(create_combo_box(this, "pair source", {})),
      add_button_(create_tool_button(this, "add", tr("Add a pair"), {}, [this] { append_pair(); })) {
  source_combo_->addItems({tr("From label names"), tr("None"), tr("Listed")});
  ignore_wheel_events(source_combo_);
  column_layout_->setContentsMargins({});
  column_layout_->setSpacing(3);
  column_layout_->addWidget(source_combo_);
  column_layout_->addWidget(add_button_);
  connect(source_combo_, &QComboBox::activated, this, [this](int source) {
    if (source != kList) {
      Q_EMIT value_edited(source == kNoPairs ? Json::array() : Json());
    } else if (label_pairs_.empty()) {
      append_pair();
    }
  });
}

void LabelPairsEditor::append_pair() {
  int max_label = 0;
  for (const auto& [first_label, second_label] : label_pairs_)
    max_label = std::max({max_label, first_label, second_label});
  LabelPairs edited_pairs = label_pairs_;
  edited_pairs.emplace_back(max_label + 1, max_label + 2);
  Q_EMIT value_edited(edited_pairs);
}

QWidget* LabelPairsEditor::create_pair_row(std::size_t pair_index) {
  auto* row = new QWidget(this);
  QList<QWidget*> widgets;
  for (const auto member : {&LabelPairs::value_type::first, &LabelPairs::value_type::second}) {
    QSpinBox* spin_box = create_spin_box(row, "label", 1, limits::kMaxLabel, tr("Label value"));
    spin_box->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Fixed);
    ignore_wheel_events(spin_box);
    connect(spin_box, &QSpinBox::valueChanged, this, [this, pair_index, member](int label) {
      if (pair_index >= label_pairs_.size()) return;
      LabelPairs edited_pairs = label_pairs_;
      edited_pairs[pair_index].*member = label;
      Q_EMIT value_edited(edited_pairs);
    });
    widgets << spin_box;
  }
  widgets << create_tool_button(row, "remove", {}, tr("Remove this pair"), [this, pair_index] {
    LabelPairs edited_pairs = label_pairs_;
    edited_pairs.erase(edited_pairs.begin() + static_cast<std::ptrdiff_t>(pair_index));
    Q_EMIT value_edited(edited_pairs);
  });
  row->setLayout(create_row_layout(widgets));
  column_layout_->insertWidget(column_layout_->indexOf(add_button_), row);
  return row;
}

void LabelPairsEditor::show_value(const Json& value) {
  const bool is_list = is_label_pair_list(value);
  label_pairs_ = is_list ? value.get<LabelPairs>() : LabelPairs{};
  source_combo_->setCurrentIndex(value.is_null() ? kLabelNames : !is_list ? -1 : value.empty() ? kNoPairs : kList);
  add_button_->setVisible(!label_pairs_.empty());
  while (pair_rows_.size() < label_pairs_.size()) pair_rows_.push_back(create_pair_row(pair_rows_.size()));
  for (; pair_rows_.size() > label_pairs_.size(); pair_rows_.pop_back()) {
    // Defer the deletion: the row's own button may have triggered this call.
    pair_rows_.back()->hide();
    pair_rows_.back()->deleteLater();
  }
  for (std::size_t pair_index = 0; pair_index < label_pairs_.size(); ++pair_index) {
    const std::array labels{label_pairs_[pair_index].first, label_pairs_[pair_index].second};
    for (std::size_t label_index = 0; QSpinBox* spin_box : pair_rows_[pair_index]->findChildren<QSpinBox*>()) {
      const QSignalBlocker signal_blocker(spin_box);
      spin_box->setValue(labels.at(label_index++));
    }
  }
}

}  // namespace augscope
