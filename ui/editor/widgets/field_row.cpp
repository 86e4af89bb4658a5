#include "ui/editor/widgets/field_row.h"

#include <QCheckBox>
#include <QLineEdit>
#include <QSlider>

#include "base/error.h"
#include "base/text.h"
#include "ui/common/widgets/widget_helpers.h"
#include "ui/editor/widgets/anatomy_editors.h"

namespace augscope {
namespace {

constexpr int kSliderStepCount = 100;

}  // namespace

template <class Editor>
void FieldRow::add_structured_editor() {
  auto* editor = new Editor(this);
  connect(editor, &Editor::value_edited, this, [this](const Json& value) {
    value.is_null() ? config_.remove_key(field_.get_key_path())
                    : set_value(std::nullopt, format_inline_json(value), false);
  });
  refresh_callbacks_.emplace_back([this, editor] { editor->show_value(get_value()); });
  grid_layout_->addWidget(editor, 0, 1, 2, 1);
}

FieldRow::FieldRow(ConfigDocument& config, JobTracker& job_tracker, const KeyPath& key_path, QWidget* parent)
    : QWidget(parent),
      config_(config),
      job_tracker_(job_tracker),
      field_(key_path),
      name_label_(theme::create_plain_label(this)),
      reset_button_(create_tool_button(this, "reset", {}, tr("Reset to the default value"),
                                       [this] { config_.remove_key(field_.get_key_path()); })) {
  setObjectName(to_qstring(join(key_path, ".")));
  setToolTip(
      theme::format_plain_tooltip(to_qstring(key_path.back() + "\n" + format_parameter_help(field_.get_parameter()))));
  name_label_->setText(to_qstring(key_path.back()));
  name_label_->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Preferred);
  QSizePolicy size_policy = reset_button_->sizePolicy();
  size_policy.setRetainSizeWhenHidden(true);
  reset_button_->setSizePolicy(size_policy);
  grid_layout_->setContentsMargins({});
  grid_layout_->setSpacing(3);
  grid_layout_->setColumnStretch(0, 1);
  grid_layout_->setColumnStretch(1, 1);
  grid_layout_->addWidget(name_label_, 0, 0);
  grid_layout_->addWidget(reset_button_, 0, 2);

  const Json current_value = get_value();
  const ValueType* list_type = field_.find_alternative(ValueType::Kind::List);
  const bool accepts_range =
      field_.find_numeric_type() != nullptr && list_type != nullptr && list_type->order == ValueType::Order::Ascending;
  if (key_path == KeyPath{"pipeline", "label_pairs"}) {
    add_structured_editor<LabelPairsEditor>();
  } else if (field_.accepts_flip_axis_list()) {
    add_structured_editor<FlipAxesEditor>();
  } else if (!field_.list_choices().empty()) {
    add_choice_widget();
  } else if (accepts_range &&
             (current_value.is_number() || (current_value.is_array() && current_value.size() == 2 &&
                                            current_value[0].is_number() && current_value[1].is_number()))) {
    add_number_editor(0);
    add_number_editor(1);
  } else if (field_.accepts_scalar() && !current_value.is_structured()) {
    add_number_editor(std::nullopt);
  } else {
    grid_layout_->addWidget(create_line_edit(std::nullopt), 0, 1);
  }
  refresh_widgets();
}

const JsonNode* FieldRow::find_config_node() const {
  return config_.get_root_node() != nullptr ? find_node(*config_.get_root_node(), field_.get_key_path()) : nullptr;
}

Json FieldRow::get_value() const {
  return find_config_node() != nullptr          ? find_config_node()->to_json()
         : field_.get_parameter().is_required() ? Json()
                                                : field_.get_parameter().default_value;
}

QString FieldRow::get_value_text(std::optional<int> bound_index) const {
  const Json current_value = get_value();
  const bool is_range_element = bound_index && current_value.is_array() && current_value.size() == 2;
  if (find_config_node() == nullptr)
    return to_qstring(format_inline_json(is_range_element ? current_value[*bound_index] : current_value));
  const TextSpan span = is_range_element ? find_config_node()->children[*bound_index].span : find_config_node()->span;
  const QString text = to_qstring(config_.get_text().substr(span.begin, span.end - span.begin));
  return text.contains(u'\n') ? text.simplified() : text;
}

void FieldRow::set_value(std::optional<int> bound_index, const std::string& value_text, bool merge_undo) {
  KeyPath key_path = field_.get_key_path();
  if (bound_index && find_config_node() != nullptr && find_config_node()->value.is_array() &&
      find_config_node()->children.size() == 2) {
    key_path.push_back(fmt::format("{}", *bound_index));
  } else if (bound_index && Json::parse(value_text).is_number()) {
    const std::string other_bound_text = get_value_text(1 - *bound_index).toStdString();
    config_.set_json_value(key_path,
                           fmt::format("[{}, {}]", *bound_index == 0 ? value_text : other_bound_text,
                                       *bound_index == 0 ? other_bound_text : value_text),
                           merge_undo);
    return;
  }
  config_.set_json_value(key_path, value_text, merge_undo);
}

void FieldRow::add_choice_widget() {
  const std::vector<Json> choices = field_.list_choices();
  if (choices == std::vector<Json>{true, false}) {
    auto* checkbox = new QCheckBox(this);
    connect(checkbox, &QCheckBox::clicked, this,
            [this](bool is_checked) { set_value(std::nullopt, is_checked ? "true" : "false", false); });
    refresh_callbacks_.emplace_back([this, checkbox] { checkbox->setChecked(get_value() == true); });
    grid_layout_->addWidget(checkbox, 0, 1);
    return;
  }
  QComboBox* combo_box = create_combo_box(this, "", {});
  ignore_wheel_events(combo_box);
  combo_box->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Fixed);
  for (const Json& choice : choices)
    combo_box->addItem(to_qstring(choice.is_string() ? choice.get<std::string>() : dump_json(choice)));
  connect(combo_box, &QComboBox::activated, this,
          [this, choices](int index) { set_value(std::nullopt, dump_json(choices[index]), false); });
  refresh_callbacks_.emplace_back([this, combo_box, choices] {
    const auto match = std::ranges::find(choices, get_value());
    combo_box->setCurrentIndex(match != choices.end() ? static_cast<int>(match - choices.begin()) : -1);
  });
  grid_layout_->addWidget(combo_box, 0, 1);
}

QWidget* FieldRow::create_line_edit(std::optional<int> bound_index) {
  auto* line_edit = new QLineEdit(this);
  line_edit->setMaxLength(1 << 20);
  line_edit->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Fixed);
  connect(line_edit, &QLineEdit::editingFinished, this, [this, line_edit, bound_index] {
    if (!line_edit->isModified()) return;
    line_edit->setModified(false);
    try {
      if (line_edit->text().trimmed().isEmpty()) {
        config_.remove_key(field_.get_key_path());
      } else {
        set_value(bound_index, convert_input_to_json(line_edit->text().toStdString(), field_, bound_index.has_value()),
                  false);
      }
    } catch (const InputError& error) {
      Q_EMIT job_tracker_.job_failed(to_qstring(error.what()));
    }
    refresh_widgets();
  });
  refresh_callbacks_.emplace_back([this, line_edit, bound_index] {
    if (line_edit->isModified()) return;
    line_edit->setText(get_value_text(bound_index));
    line_edit->setCursorPosition(0);
  });
  return line_edit;
}

void FieldRow::add_number_editor(std::optional<int> bound_index) {
  auto* slider = new QSlider(Qt::Horizontal, this);
  ignore_wheel_events(slider);
  slider->setRange(0, kSliderStepCount);
  slider->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Fixed);
  const auto slider_range = field_.compute_slider_range(get_value());
  const auto get_bound_value = [this](std::optional<int> requested_bound_index) {
    return get_value_text(requested_bound_index).toDouble();
  };
  const auto is_dragging = std::make_shared<bool>(false);
  connect(slider, &QSlider::sliderReleased, this, [is_dragging] { *is_dragging = false; });
  connect(slider, &QSlider::valueChanged, this, [=, this](int slider_position) {
    double requested_value =
        std::lerp(slider_range.first, slider_range.second, 1.0 * slider_position / kSliderStepCount);
    if (bound_index)
      requested_value = *bound_index == 0 ? std::min(requested_value, get_bound_value(1))
                                          : std::max(requested_value, get_bound_value(0));
    const std::string previous_text = config_.get_text();
    set_value(bound_index, field_.format_value(requested_value), *is_dragging);
    *is_dragging = slider->isSliderDown() && (*is_dragging || config_.get_text() != previous_text);
  });
  refresh_callbacks_.emplace_back([=] {
    const QSignalBlocker signal_blocker(slider);
    const double slider_fraction =
        (get_bound_value(bound_index) - slider_range.first) / (slider_range.second - slider_range.first);
    if (!slider->hasFocus() || std::abs(slider_fraction * kSliderStepCount - slider->value()) > 10)
      slider->setValue(slider_fraction > 0 ? qRound(std::min(slider_fraction, 1.0) * kSliderStepCount) : 0);
  });
  QWidget* line_edit = create_line_edit(bound_index);
  line_edit->setFixedWidth(54);
  line_edit->setSizePolicy(QSizePolicy::Fixed, QSizePolicy::Fixed);
  grid_layout_->addLayout(create_row_layout({slider, line_edit}, slider), bound_index.value_or(0), 1);
}

void FieldRow::refresh_widgets() {
  name_label_->setForegroundRole(find_config_node() != nullptr ? QPalette::WindowText : QPalette::PlaceholderText);
  reset_button_->setVisible(find_config_node() != nullptr && !field_.get_parameter().is_required());
  for (const auto& callback : refresh_callbacks_) callback();
}

}  // namespace augscope
