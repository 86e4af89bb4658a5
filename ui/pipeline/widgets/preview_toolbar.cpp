#include "ui/pipeline/widgets/preview_toolbar.h"

#include <QRegularExpression>
#include <numeric>

#include "base/text.h"
#include "ops/scan_conversion.h"
#include "ui/common/widgets/widget_helpers.h"

namespace augscope {
namespace {

void set_actions_visible(const QList<QAction*>& actions, bool is_visible) {
  for (QAction* action : actions) action->setVisible(is_visible);
}

}  // namespace

PreviewToolbar::PreviewToolbar(InputModel& input_model, PreviewSettings& settings, const DeviceList& device_list,
                               const PreviewController& preview_controller, ViewState& view_state,
                               JobTracker& job_tracker, const SharedActions& actions, QWidget* parent)
    : QToolBar(tr("Draw"), parent),
      input_model_(input_model),
      settings_(settings),
      device_list_(device_list),
      preview_controller_(preview_controller),
      job_tracker_(job_tracker),
      case_combo_(create_combo_box(this, "case", tr("The displayed case"))),
      seed_edit_(create_line_edit("seed", 64,
                                  tr("Random seed. Matches augscope augment --seed, with --reorient or --plans"),
                                  &PreviewToolbar::apply_seed_and_step)),
      step_edit_(create_line_edit("step", 56, tr("Index of the training step"), &PreviewToolbar::apply_seed_and_step)),
      batch_size_spin_(create_spin_box(this, "batch", 1, 999,
                                       tr("Batch size. All samples share the parameters that are sampled per batch"))),
      sample_index_spin_(create_spin_box(this, "sample", 0, 0, tr("Index of the displayed sample in the batch"))),
      patch_edit_(create_line_edit("patch", 100,
                                   tr("Patch size (D, H, W) that the CPU section crops to, along S–I, A–P and L–R"),
                                   &PreviewToolbar::apply_patch_size)),
      normalization_combo_(create_combo_box(this, "normalize", tr("Normalization of the scan before the pipeline"))),
      channel_spin_(create_spin_box(this, "channel", 0, 0, tr("Index of the displayed channel"))),
      device_combo_(create_combo_box(this, "device", tr("The device that runs the pipeline"))),
      timing_label_(theme::create_plain_label(this, "timing", true)) {
  setObjectName(QStringLiteral("draw bar"));
  setMovable(false);
  setIconSize({18, 18});
  layout()->setSpacing(3);
  addActions({actions.open_scan_action, actions.open_dataset_action});
  dataset_actions_ << addSeparator();
  addAction(actions.previous_case_action);
  dataset_actions_ << addWidget(case_combo_) << actions.previous_case_action << actions.next_case_action;
  addAction(actions.next_case_action);
  case_combo_->setMinimumContentsLength(14);
  addSeparator();
  add_labeled_widget(tr("Seed"), seed_edit_);
  addActions({actions.previous_seed_action, actions.next_seed_action});
  qobject_cast<QToolButton*>(widgetForAction(actions.next_seed_action))
      ->setToolButtonStyle(Qt::ToolButtonTextBesideIcon);
  patch_source_actions_ = add_labeled_widget(tr("Step"), step_edit_);
  add_labeled_widget(tr("Batch"), batch_size_spin_);
  add_labeled_widget(tr("Sample"), sample_index_spin_);
  single_scan_actions_ = add_labeled_widget(tr("Patch"), patch_edit_);
  single_scan_actions_ += add_labeled_widget(tr("Input"), normalization_combo_);
  patch_edit_->setPlaceholderText(tr("full volume"));
  normalization_combo_->addItems({tr("z-scored"), tr("as CT"), tr("raw")});
  channel_actions_ = add_labeled_widget(tr("Channel"), channel_spin_);
  set_actions_visible(channel_actions_, false);
  auto* spacer = new QWidget(this);
  spacer->setSizePolicy(QSizePolicy::Expanding, QSizePolicy::Preferred);
  addWidget(spacer);
  addWidget(timing_label_);
  device_combo_->setMinimumContentsLength(5);
  addWidget(device_combo_);

  for (const QSpinBox* spin_box : {batch_size_spin_, sample_index_spin_})
    connect(spin_box, &QSpinBox::valueChanged, this,
            [this] { settings_.set_batch_size_and_index(batch_size_spin_->value(), sample_index_spin_->value()); });
  connect(case_combo_, &QComboBox::activated, &input_model, &InputModel::set_case_index);
  connect(normalization_combo_, &QComboBox::activated, this,
          [this](int index) { settings_.set_normalization_mode(static_cast<NormalizationMode>(index)); });
  connect(channel_spin_, &QSpinBox::valueChanged, &view_state, &ViewState::set_channel_index);
  connect(device_combo_, &QComboBox::activated, this,
          [this](int index) { settings_.set_device(device_list_.get_device_names().at(index)); });
  connect(&preview_controller, &PreviewController::request_changed, this, &PreviewToolbar::show_request);
  connect(&input_model, &InputModel::source_changed, this, &PreviewToolbar::show_input_source);
  connect(&job_tracker, &JobTracker::job_failed, this, &PreviewToolbar::show_input_source);
  connect(&job_tracker, &JobTracker::jobs_cancelled, this, &PreviewToolbar::show_input_source);
  connect(&device_list, &DeviceList::devices_changed, this, &PreviewToolbar::show_device);
  connect(&preview_controller, &PreviewController::preview_changed, this, &PreviewToolbar::show_device);
  for (QWidget* combo_box : {case_combo_, normalization_combo_, device_combo_}) combo_box->setFocusPolicy(Qt::NoFocus);
  show_request();
  show_input_source();
}

QList<QAction*> PreviewToolbar::add_labeled_widget(const QString& title, QWidget* widget) {
  return {addWidget(create_caption_label(this, title)), addWidget(widget)};
}

QLineEdit* PreviewToolbar::create_line_edit(const char* object_name, int width_pixels, const QString& tooltip,
                                            void (PreviewToolbar::*apply_input)()) {
  auto* line_edit = new QLineEdit(this);
  line_edit->setObjectName(QLatin1StringView(object_name));
  line_edit->setFixedWidth(width_pixels);
  line_edit->setToolTip(tooltip);
  connect(line_edit, &QLineEdit::editingFinished, this, [=, this] {
    (this->*apply_input)();
    show_request();
    // Release the keyboard focus so that the window receives single-letter shortcuts again.
    line_edit->clearFocus();
  });
  return line_edit;
}

void PreviewToolbar::apply_seed_and_step() {
  std::array<std::uint64_t, 2> parsed_values{};
  for (int index = 0; const QLineEdit* line_edit : {seed_edit_, step_edit_}) {
    bool is_valid = false;
    parsed_values.at(index++) = line_edit->text().toULongLong(&is_valid);
    if (is_valid) continue;
    Q_EMIT job_tracker_.job_failed(
        tr("The %1 must be a non-negative integer, not \"%2\"").arg(line_edit->objectName(), line_edit->text()));
    return;
  }
  settings_.set_seed_and_step(parsed_values[0], parsed_values[1]);
}

void PreviewToolbar::apply_patch_size() {
  static const QRegularExpression patch_size_pattern(
      QStringLiteral(R"(^[\s(\[]*([1-9]\d{0,4})[\s,x×]+([1-9]\d{0,4})[\s,x×]+([1-9]\d{0,4})[\s)\]]*$)"));
  if (const QRegularExpressionMatch match = patch_size_pattern.match(patch_edit_->text()); match.hasMatch()) {
    settings_.set_patch_shape(Shape{match.captured(1).toInt(), match.captured(2).toInt(), match.captured(3).toInt()});
  } else if (patch_edit_->text().trimmed().isEmpty()) {
    settings_.set_patch_shape(std::nullopt);
  } else {
    Q_EMIT job_tracker_.job_failed(
        tr("The patch size must be three positive integers, such as 96, 96, 96, not \"%1\"").arg(patch_edit_->text()));
  }
}

void PreviewToolbar::show_request() {
  const PreviewRequest request = preview_controller_.make_request();
  const QSignalBlocker batch_signal_blocker(batch_size_spin_);
  const QSignalBlocker sample_signal_blocker(sample_index_spin_);
  seed_edit_->setText(QString::number(request.seed));
  step_edit_->setText(QString::number(request.step));
  batch_size_spin_->setValue(request.batch_size);
  sample_index_spin_->setMaximum(request.batch_size - 1);
  sample_index_spin_->setValue(request.sample_index);
  sample_index_spin_->setEnabled(request.batch_size > 1);
  patch_edit_->setText(request.patch_shape ? QStringLiteral("%1, %2, %3")
                                                 .arg(request.patch_shape->d)
                                                 .arg(request.patch_shape->h)
                                                 .arg(request.patch_shape->w)
                                           : QString());
  normalization_combo_->setCurrentIndex(static_cast<int>(request.normalization_mode));
  set_actions_visible(patch_source_actions_, request.patch_source || request.step > 0);
  set_actions_visible(single_scan_actions_, !request.patch_source);
}

void PreviewToolbar::show_input_source() {
  const InputSource& source = input_model_.get_source();
  set_actions_visible(dataset_actions_, source.case_list != nullptr);
  batch_size_spin_->setEnabled(!source.replay);
  if (std::exchange(case_list_, source.case_list) != source.case_list) {
    case_combo_->clear();
    for (const std::string& case_id : case_list_ ? case_list_->case_ids : std::vector<std::string>{})
      case_combo_->addItem(to_qstring(case_id));
  }
  case_combo_->setCurrentIndex(source.case_index);
}

void PreviewToolbar::show_device() {
  for (int index = device_combo_->count(); index < std::ssize(device_list_.get_device_names()); ++index)
    device_combo_->addItem(to_qstring(device_list_.get_device_names()[index]).toUpper());
  const std::shared_ptr<const Preview>& preview = preview_controller_.get_preview();
  if (!preview) return;
  device_combo_->setCurrentText(to_qstring(preview->device_name).toUpper());
  timing_label_->setText(to_qstring(
      format_number(std::reduce(preview->step_times_ms.begin(), preview->step_times_ms.end()), 2) + " ms on "));
  timing_label_->setToolTip(
      tr("Total run time of this draw's transforms (%1)").arg(to_qstring(preview->device_description)));
  channel_spin_->setMaximum(preview->request.scan->image.channel_count - 1);
  set_actions_visible(channel_actions_, channel_spin_->maximum() > 0);
}

}  // namespace augscope
