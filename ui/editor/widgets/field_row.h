// Form row for one config parameter. The parameter's declared type determines the editor widgets.
#pragma once

#include <QGridLayout>
#include <QLabel>

#include "ui/editor/models/config_document.h"
#include "ui/editor/models/parameter_field.h"

namespace augscope {

class FieldRow : public QWidget {
  Q_OBJECT

 public:
  FieldRow(ConfigDocument& config, JobTracker& job_tracker, const KeyPath& key_path, QWidget* parent);

  /// Updates the widgets from the current config text.
  void refresh_widgets();

 private:
  [[nodiscard]] const JsonNode* find_config_node() const;
  /// Returns the parameter's value in the config, or its default value if the key is absent.
  [[nodiscard]] Json get_value() const;
  [[nodiscard]] QString get_value_text(std::optional<int> bound_index) const;
  /// Writes `value_text` to the config. `bound_index` selects the lower (0) or upper (1) bound of a range; setting a
  /// bound of a scalar value converts the value to a range.
  void set_value(std::optional<int> bound_index, const std::string& value_text, bool merge_undo);
  /// Adds a widget with the method show_value() and the signal value_edited(), for which null removes the key.
  template <class Editor>
  void add_structured_editor();
  void add_choice_widget();
  QWidget* create_line_edit(std::optional<int> bound_index);
  void add_number_editor(std::optional<int> bound_index);

  ConfigDocument& config_;
  JobTracker& job_tracker_;
  ParameterField field_;
  QGridLayout* grid_layout_ = new QGridLayout(this);
  QLabel* name_label_;
  QWidget* reset_button_;
  std::vector<std::function<void()>> refresh_callbacks_;
};

}  // namespace augscope
