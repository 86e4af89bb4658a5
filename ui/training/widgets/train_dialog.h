// Dialog for the options of a new training run. Validates the options on every edit and shows the equivalent command
// line.
#pragma once

#include <QCheckBox>
#include <QComboBox>
#include <QDialog>
#include <QFormLayout>
#include <QLabel>
#include <QLineEdit>
#include <QPlainTextEdit>
#include <QSpinBox>

#include "ui/input/models/device_list.h"
#include "ui/input/models/input_model.h"
#include "ui/training/models/training_launcher.h"
#include "ui/training/models/training_plans.h"

namespace augscope {

class TrainDialog : public QDialog {
  Q_OBJECT

 public:
  /// The run reads the file or preset of `config`, which therefore must have no unsaved edits.
  TrainDialog(const ConfigDocument& config, const InputModel& input_model, const PreviewSettings& settings,
              const DeviceList& device_list, JobTracker& job_tracker, QWidget* parent);

  /// Returns the request of the last validation, which must have succeeded for the dialog to be accepted.
  [[nodiscard]] const TrainingRequest& get_request() const { return request_; }

 private:
  [[nodiscard]] TrainOptions get_train_options() const;
  void add_plans_field(const InputModel& input_model);
  QLineEdit* add_path_field(const QString& title, const char* object_name, const QString& tooltip);
  QSpinBox* add_number_field(const QString& title, const char* object_name, int min_value, int initial_value,
                             const QString& tooltip);
  void validate_options();

  std::string config_source_;
  std::optional<ActivePlans> preview_plans_;
  TrainingRequest request_;
  QFormLayout* form_layout_ = new QFormLayout;
  QLineEdit* dataset_edit_;
  QLineEdit* output_directory_edit_;
  QComboBox* fold_combo_ = new QComboBox(this);
  QSpinBox* epochs_spin_;
  QSpinBox* steps_spin_;
  QSpinBox* validation_steps_spin_;
  QSpinBox* batch_size_spin_;
  QSpinBox* seed_spin_;
  QLineEdit* tag_edit_ = new QLineEdit(this);
  QComboBox* device_combo_ = new QComboBox(this);
  QPlainTextEdit* command_edit_ = new QPlainTextEdit(this);
  QCheckBox* plans_checkbox_ = new QCheckBox(this);
  QLabel* status_label_;
  QPushButton* start_button_ = nullptr;
  Worker worker_;
};

}  // namespace augscope
