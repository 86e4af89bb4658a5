#include "ui/training/widgets/train_dialog.h"

#include <QDialogButtonBox>
#include <QDir>
#include <QPushButton>

#include "ui/common/widgets/widget_helpers.h"

namespace augscope {
namespace {

/// Returns the text of `line_edit` as an absolute path, expanding a leading ~ to the home directory.
std::string read_absolute_path(const QLineEdit& line_edit) {
  QString text = line_edit.text().trimmed();
  if (text == u"~" || text.startsWith(u"~/")) text.replace(0, 1, QDir::homePath());
  return (text.isEmpty() ? text : QDir::cleanPath(QDir::current().absoluteFilePath(text))).toStdString();
}

/// Returns the dataset argument of the preview's dataset or run, or an empty string if the preview has neither.
QString get_preview_dataset(const InputSource& source) {
  return source.case_list ? to_qstring(source.case_list->source_path)
         : source.replay  ? to_qstring(source.replay->dataset_source)
                          : QString();
}

}  // namespace

TrainDialog::TrainDialog(const ConfigDocument& config, const InputModel& input_model, const PreviewSettings& settings,
                         const DeviceList& device_list, JobTracker& job_tracker, QWidget* parent)
    : QDialog(parent),
      config_source_(config.get_path().empty() ? config.get_source_name() : config.get_path().string()),
      dataset_edit_(add_path_field(tr("Dataset"), "dataset",
                                   tr("An nnU-Net raw or preprocessed directory, a data list, or \"phantom\""))),
      output_directory_edit_(add_path_field(tr("Results"), "out", tr("The output directory, such as nnUNet_results"))),
      epochs_spin_(add_number_field(tr("Epochs"), "epochs", 1, RunSettings().epoch_count,
                                    tr("Number of epochs, over which the learning rate decays to zero"))),
      steps_spin_(add_number_field(tr("Steps per epoch"), "steps", 1, RunSettings().steps_per_epoch,
                                   tr("Training batches between validations"))),
      validation_steps_spin_(add_number_field(tr("Validation steps"), "validation", 0,
                                              RunSettings().validation_step_count,
                                              tr("Validation batches after each epoch"))),
      batch_size_spin_(add_number_field(tr("Batch size"), "batch size", 0, 0, tr("Samples per step"))),
      seed_spin_(add_number_field(tr("Seed"), "run seed", 0, 0,
                                  tr("Seeds the weight initialization, the patch sampling and the augmentation"))),
      status_label_(theme::create_plain_label(this, "verdict")),
      worker_(job_tracker, false) {
  setWindowTitle(tr("Train"));
  setMinimumWidth(600);
  const QString preview_dataset = get_preview_dataset(input_model.get_source());
  dataset_edit_->setText(preview_dataset.isEmpty() ? QStringLiteral("phantom") : preview_dataset);
  output_directory_edit_->setText(qEnvironmentVariable("nnUNet_results"));
  batch_size_spin_->setSpecialValueText(tr("From the plans"));
  batch_size_spin_->setMaximum(65536);
  fold_combo_->addItems(QStringLiteral("0 1 2 3 4 all").split(u' '));
  tag_edit_->setObjectName(QStringLiteral("tag"));
  tag_edit_->setPlaceholderText(tr("Distinguishes runs of the same config"));
  device_combo_->addItem(QStringLiteral("auto"));
  for (const std::string& device_name : device_list.get_device_names()) device_combo_->addItem(to_qstring(device_name));
  QLabel* config_label = theme::create_plain_label(this);
  config_label->setText(to_qstring(config_source_) + (settings.get_options().overrides.empty()
                                                          ? QString()
                                                          : tr(", without the preview's overrides")));
  config_label->setWordWrap(true);
  form_layout_->insertRow(2, tr("Config"), config_label);
  form_layout_->insertRow(3, tr("Fold"), fold_combo_);
  add_plans_field(input_model);
  form_layout_->addRow(tr("Tag"), tag_edit_);
  form_layout_->addRow(tr("Device"), device_combo_);
  command_edit_->setObjectName(QStringLiteral("command"));
  command_edit_->setReadOnly(true);
  command_edit_->setFixedHeight(4 * fontMetrics().lineSpacing() + 10);
  form_layout_->addRow(tr("Command"), command_edit_);
  status_label_->setWordWrap(true);
  status_label_->setMinimumHeight(3 * fontMetrics().lineSpacing());
  auto* button_box = new QDialogButtonBox(QDialogButtonBox::Cancel, this);
  start_button_ = button_box->addButton(tr("Start"), QDialogButtonBox::AcceptRole);
  start_button_->setObjectName(QStringLiteral("Start"));
  auto* column_layout = new QVBoxLayout(this);
  column_layout->addLayout(form_layout_);
  column_layout->addWidget(status_label_);
  column_layout->addWidget(button_box);
  connect(button_box, &QDialogButtonBox::accepted, this, &QDialog::accept);
  connect(button_box, &QDialogButtonBox::rejected, this, &QDialog::reject);
  for (const QLineEdit* line_edit : {dataset_edit_, output_directory_edit_, tag_edit_})
    connect(line_edit, &QLineEdit::textChanged, this, &TrainDialog::validate_options);
  for (const QComboBox* combo_box : {fold_combo_, device_combo_})
    connect(combo_box, &QComboBox::currentIndexChanged, this, &TrainDialog::validate_options);
  for (const QSpinBox* spin_box : {epochs_spin_, steps_spin_, validation_steps_spin_, batch_size_spin_, seed_spin_})
    connect(spin_box, &QSpinBox::valueChanged, this, &TrainDialog::validate_options);
  validate_options();
}

void TrainDialog::add_plans_field(const InputModel& input_model) {
  plans_checkbox_->setObjectName(QStringLiteral("preview plans"));
  plans_checkbox_->setToolTip(tr("If cleared, the run uses the plans in the results directory, or plans the dataset"));
  form_layout_->insertRow(2, tr("Plans"), plans_checkbox_);
  const QString preview_dataset = get_preview_dataset(input_model.get_source());
  // A dataset's plans are not offered for another dataset; plans that were opened for a single scan are.
  const auto update_checkbox = [this, preview_dataset] {
    plans_checkbox_->setChecked(preview_plans_ && (preview_dataset.isEmpty() ||
                                                   preview_dataset == to_qstring(get_train_options().dataset_source)));
  };
  const auto update_plans = [this, &input_model, update_checkbox] {
    preview_plans_ = input_model.find_plans();
    const Shape patch_shape = preview_plans_ ? preview_plans_->plans.patch_size : Shape{};
    plans_checkbox_->setText(
        preview_plans_ ? tr("As in the preview: patch size %1")
                             .arg(to_qstring(format_dimensions(Index3{patch_shape.d, patch_shape.h, patch_shape.w})))
                       : tr("The preview has no plans"));
    plans_checkbox_->setEnabled(preview_plans_.has_value());
    update_checkbox();
  };
  update_plans();
  // Planning may finish while the dialog is open.
  connect(&input_model, &InputModel::source_changed, this, [this, update_plans] {
    update_plans();
    validate_options();
  });
  if (!preview_dataset.isEmpty()) connect(dataset_edit_, &QLineEdit::textChanged, this, update_checkbox);
  connect(plans_checkbox_, &QCheckBox::clicked, this, &TrainDialog::validate_options);
}

QLineEdit* TrainDialog::add_path_field(const QString& title, const char* object_name, const QString& tooltip) {
  auto* line_edit = new QLineEdit(this);
  line_edit->setObjectName(QLatin1StringView(object_name));
  line_edit->setPlaceholderText(tooltip);
  line_edit->setToolTip(tooltip);
  QToolButton* browse_button = create_tool_button(this, "open", {}, tr("Select a directory"), [=, this] {
    show_directory_dialog(this, title, read_absolute_path(*line_edit),
                          [line_edit](const Path& path) { line_edit->setText(to_qstring(path)); });
  });
  form_layout_->addRow(title, create_row_layout({line_edit, browse_button}, line_edit));
  return line_edit;
}

QSpinBox* TrainDialog::add_number_field(const QString& title, const char* object_name, int min_value, int initial_value,
                                        const QString& tooltip) {
  QSpinBox* spin_box = create_spin_box(this, object_name, min_value, 1'000'000, tooltip);
  spin_box->setKeyboardTracking(true);
  spin_box->setValue(initial_value);
  form_layout_->addRow(title, spin_box);
  return spin_box;
}

TrainOptions TrainDialog::get_train_options() const {
  return {
      .dataset_source = dataset_edit_->text().trimmed() == u"phantom" ? "phantom" : read_absolute_path(*dataset_edit_),
      .config_source = config_source_,
      .output_directory = read_absolute_path(*output_directory_edit_),
      .tag = tag_edit_->text().trimmed().toStdString(),
      .settings = {fold_combo_->currentText().toStdString(), epochs_spin_->value(), steps_spin_->value(),
                   validation_steps_spin_->value(), batch_size_spin_->value(),
                   static_cast<std::uint64_t>(seed_spin_->value())},
      .device_name = device_combo_->currentText().toStdString()};
}

void TrainDialog::validate_options() {
  start_button_->setEnabled(false);
  worker_.replace_jobs([this, request = TrainingRequest{get_train_options()},
                        plans = plans_checkbox_->isChecked() ? preview_plans_ : std::nullopt](
                           const Worker::JobContext& job_context) mutable {
    QString error_message;
    try {
      if (plans && !request.options.dataset_source.empty() && !request.options.output_directory.empty())
        request = TrainingRequest::from_plans(request.options, *plans);
      std::ignore = resolve_run_directory(request.options);
    } catch (const std::exception& error) {
      error_message = to_qstring(error.what()).section(u'\n', 0, 4);
    }
    job_context.post_result([this, request, error_message] {
      request_ = request;
      command_edit_->setPlainText(format_train_command(request.options));
      QPalette status_palette = palette();
      status_palette.setColor(
          QPalette::WindowText,
          theme::get_color(error_message.isEmpty() ? theme::ColorRole::Muted : theme::ColorRole::Warning));
      status_label_->setPalette(status_palette);
      QString note = tr("Training runs in a separate process and continues if you close the window.");
      if (!request.plans_copy_path.empty())
        note += tr(" Start saves the plans as %1.").arg(to_qstring(request.plans_copy_path));
      status_label_->setText(error_message.isEmpty() ? note : error_message);
      start_button_->setEnabled(error_message.isEmpty());
    });
  });
}

}  // namespace augscope
