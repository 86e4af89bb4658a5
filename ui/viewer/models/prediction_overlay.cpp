#include "ui/viewer/models/prediction_overlay.h"

#include "base/text.h"
#include "metrics/segmentation_metrics.h"
#include "ui/common/models/qstring_conversion.h"

namespace augscope {
namespace {

/// Returns the mean Dice over the non-occluded voxels common to both stages, or NaN if there are none.
double compute_prediction_dice(const std::array<StageImage, 2>& stages,
                               const std::vector<ViewState::Prediction>& predictions, const LabelScheme& label_scheme) {
  std::array<std::vector<Label>, 2> visible_labels;
  const auto& [start, size] = stages[1].box;
  Index3 voxel{};
  for (voxel[0] = start[0]; voxel[0] < start[0] + size[0]; ++voxel[0]) {
    for (voxel[1] = start[1]; voxel[1] < start[1] + size[1]; ++voxel[1]) {
      for (voxel[2] = start[2]; voxel[2] < start[2] + size[2]; ++voxel[2]) {
        if (!stages[0].is_voxel_visible(voxel) || !stages[1].is_voxel_visible(voxel)) continue;
        for (int side_index = 0; side_index < 2; ++side_index)
          visible_labels[side_index].push_back(
              predictions[side_index].labels.voxels.get()[stages[side_index].compute_voxel_offset(voxel)]);
      }
    }
  }
  if (visible_labels[0].empty()) return NAN;
  return compute_mean_dice(
      compute_confusion_matrix(visible_labels[0].data(), visible_labels[1].data(), std::ssize(visible_labels[0])),
      label_scheme);
}

}  // namespace

PredictionOverlay::PredictionOverlay(const InputModel& input_model, ViewState& view_state, JobTracker& job_tracker,
                                     QObject* parent)
    : QObject(parent), input_model_(input_model), view_state_(view_state), worker_(job_tracker) {
  connect(&view_state, &ViewState::stages_changed, this, &PredictionOverlay::update_predictions);
  connect(&job_tracker, &JobTracker::jobs_cancelled, this, [this] {
    if (agreement_text_ != tr("Predicting…")) return;
    agreement_text_ = tr("Prediction cancelled");
    Q_EMIT overlay_changed();
  });
  connect(&input_model, &InputModel::model_changed, this, [this] {
    view_state_.set_predictions({});
    update_predictions();
  });
}

void PredictionOverlay::set_visible(bool is_visible) {
  is_visible_ = is_visible;
  update_predictions();
}

void PredictionOverlay::update_predictions() {
  const std::shared_ptr<const Model> model = input_model_.get_model();
  const Preview* preview = view_state_.get_preview();
  worker_.cancel_jobs();
  if (!is_visible_ || !model || preview == nullptr ||
      preview->request.patch_source != input_model_.get_preview_input().patch_source ||
      view_state_.has_subsampled_stage()) {
    if (std::exchange(agreement_text_, {}).isEmpty()) return;
    view_state_.set_predictions({});
    Q_EMIT overlay_changed();
    return;
  }
  const std::array stages{view_state_.get_stage(Side::A), view_state_.get_stage(Side::B)};
  std::vector<ViewState::Prediction> cached_predictions;
  for (const StageImage& stage : stages)
    cached_predictions.push_back({stage.sample.channels, view_state_.find_prediction(stage) != nullptr
                                                             ? *view_state_.find_prediction(stage)
                                                             : Labels{}});
  agreement_text_ = tr("Predicting…");
  Q_EMIT overlay_changed();
  worker_.enqueue_job([=, this](const Worker::JobContext& job_context) {
    std::vector<ViewState::Prediction> predictions = cached_predictions;
    for (int side_index = 0; side_index < 2; ++side_index) {
      const Sample& sample = stages[side_index].sample;
      if (!predictions[side_index].labels)
        predictions[side_index].labels =
            model->predict_labels(sample, VolumeResizer(sample.shape, sample.shape, {1, 1, 1}, {1, 1, 1}, {}),
                                  [&] { job_context.throw_if_cancelled(); });
    }
    job_context.post_result(
        [this, predictions, dice = compute_prediction_dice(stages, predictions, model->get_label_scheme())] {
          agreement_text_ = std::isnan(dice) ? tr("No foreground predicted in A or B")
                                             : tr("Predictions agree: Dice %1").arg(dice, 0, 'f', 3);
          view_state_.set_predictions(predictions);
          Q_EMIT overlay_changed();
        });
  });
}

}  // namespace augscope
