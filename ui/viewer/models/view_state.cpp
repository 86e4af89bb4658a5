#include "ui/viewer/models/view_state.h"

#include "base/text.h"

namespace augscope {

void ViewState::set_preview(std::shared_ptr<const Preview> preview) {
  const std::shared_ptr<const Preview> previous_preview = std::exchange(preview_, std::move(preview));
  const PreviewRequest& request = preview_->request;
  const bool is_new_scan = !previous_preview || previous_preview->request.scan != request.scan;
  if (is_new_scan) {
    channel_index_ = std::min(channel_index_, request.scan->image.channel_count - 1);
    cameras_ = {};
  }
  if (is_new_scan || previous_preview->focus_voxel != preview_->focus_voxel) cursor_voxel_ = preview_->focus_voxel;
  if (const StageImage& last_stage = preview_->stages.back();
      (is_new_scan || previous_preview->request.patch_shape != request.patch_shape) &&
      last_stage.compute_voxel_offset(cursor_voxel_) < 0)
    cursor_voxel_ = last_stage.find_focus_voxel();
  for (int axis = 0; axis < 3; ++axis)
    cursor_voxel_[axis] = std::clamp(cursor_voxel_[axis], 0, preview_->grid.shape[axis] - 1);
  notify_stages_changed();
}

void ViewState::invalidate_views() {
  ++revision_;
  Q_EMIT view_changed();
}

void ViewState::notify_stages_changed() {
  Q_EMIT stages_changed();
  invalidate_views();
}

void ViewState::set_comparison_mode(ComparisonMode mode) {
  comparison_mode_ = mode;
  invalidate_views();
}

void ViewState::set_predictions(std::vector<Prediction> predictions) {
  predictions_ = std::move(predictions);
  invalidate_views();
}

const Labels* ViewState::find_prediction(const StageImage& stage) const {
  const auto match = std::ranges::find_if(predictions_, [&](const Prediction& prediction) {
    return std::ranges::equal(prediction.channels, stage.sample.channels, {}, &ChannelBuffer::voxels,
                              &ChannelBuffer::voxels);
  });
  return match != predictions_.end() ? &match->labels : nullptr;
}

double ViewState::compute_difference_scale() const {
  const auto get_window_width = [this](Side side) {
    return double{get_intensity_window(get_stage(side)).high} - get_intensity_window(get_stage(side)).low;
  };
  return std::max(get_window_width(Side::A), get_window_width(Side::B)) / 2;
}

VoxelColorMap ViewState::make_color_map(const StageImage& stage) const {
  const Labels* predicted_labels = find_prediction(stage);
  return {stage, channel_index_, get_intensity_window(stage), get_label_opacity(),
          (predicted_labels != nullptr ? *predicted_labels : stage.sample.labels).voxels.get()};
}

QImage ViewState::render_slice(Side side, AnatomicalPlane plane) const {
  const SliceLayout layout(preview_->grid, plane);
  const int slice_index = cursor_voxel_[layout.get_normal_axis()];
  if (comparison_mode_ == ComparisonMode::Wipe)
    return layout.render_wipe(make_color_map(get_stage(Side::A)), make_color_map(get_stage(Side::B)), cursor_voxel_);
  if (comparison_mode_ == ComparisonMode::Difference)
    return layout.render_difference(make_color_map(get_stage(Side::A)), make_color_map(get_stage(Side::B)), slice_index,
                                    compute_difference_scale());
  return layout.render_slice(make_color_map(get_stage(side)), slice_index);
}

int ViewState::get_stage_index(Side side) const {
  const std::vector<StageImage>& stages = preview_->stages;
  auto match = std::ranges::find(stages, selected_stage_ids_.at(static_cast<std::size_t>(side)), &StageImage::id);
  if (match == stages.end())
    match = side == Side::A ? std::ranges::find(stages, StageImage::kSharedId, &StageImage::id) : match - 1;
  return static_cast<int>(match - stages.begin());
}

void ViewState::select_stage(Side side, int stage_index) {
  if (!preview_) return;
  const int last_index = static_cast<int>(preview_->stages.size()) - 1;
  // An empty stage ID selects the last stage for side B, because the last applied transform depends on the seed.
  selected_stage_ids_.at(static_cast<std::size_t>(side)) =
      side == Side::B && stage_index >= last_index ? "" : preview_->stages[std::clamp(stage_index, 0, last_index)].id;
  notify_stages_changed();
}

void ViewState::advance_stage(Side side, int offset) {
  if (preview_) select_stage(side, get_stage_index(side) + offset);
}

void ViewState::set_cursor_voxel(Index3 voxel) {
  for (int axis = 0; axis < 3; ++axis) cursor_voxel_[axis] = std::clamp(voxel[axis], 0, preview_->grid.shape[axis] - 1);
  Q_EMIT view_changed();
}

void ViewState::set_channel_index(int channel_index) {
  if (!preview_) return;
  channel_index_ = std::clamp(channel_index, 0, preview_->request.scan->image.channel_count - 1);
  notify_stages_changed();
}

void ViewState::set_camera(AnatomicalPlane plane, Camera camera) {
  cameras_.at(static_cast<std::size_t>(plane)) = {std::clamp(camera.zoom_factor, 0.25, 64.0), camera.pan_offset_mm};
  Q_EMIT view_changed();
}

void ViewState::reset_cameras() {
  cameras_ = {};
  maximized_plane_.reset();
  invalidate_views();
}

void ViewState::toggle_maximized_plane(AnatomicalPlane plane) {
  maximized_plane_ = maximized_plane_ ? std::nullopt : std::optional(plane);
  invalidate_views();
}

void ViewState::set_labels_visible(bool is_visible) {
  are_labels_visible_ = is_visible;
  invalidate_views();
}

void ViewState::adjust_label_opacity(double delta) {
  label_opacity_ = std::clamp(label_opacity_ + delta, 0.0, 1.0);
  invalidate_views();
}

void ViewState::set_window_locked(bool is_locked) {
  locked_window_ = is_locked && preview_ ? std::optional(get_intensity_window(get_stage(Side::B))) : std::nullopt;
  invalidate_views();
}

QString ViewState::format_cursor_readout() const {
  if (!preview_) return {};
  const Vector world_position =
      preview_->grid.affine({1.0 * cursor_voxel_[2], 1.0 * cursor_voxel_[1], 1.0 * cursor_voxel_[0]});
  const auto round_coordinate = [&](int axis) { return std::round(10 * world_position[axis]) / 10 + 0.0; };
  const Index3 file_voxel = preview_->to_file_voxel(cursor_voxel_);
  std::string text = fmt::format("voxel ({}, {}, {})     mm ({:g}, {:g}, {:g})", file_voxel[0], file_voxel[1],
                                 file_voxel[2], round_coordinate(0), round_coordinate(1), round_coordinate(2));
  for (const Side side : {Side::A, Side::B}) {
    const Sample& sample = get_stage(side).sample;
    const std::ptrdiff_t voxel_offset =
        get_stage(side).stride == 1 ? get_stage(side).compute_voxel_offset(cursor_voxel_) : -1;
    text += fmt::format("{}{}", side == Side::A ? "     A " : "     B ",
                        voxel_offset >= 0 ? format_number(sample.channels[channel_index_].data()[voxel_offset])
                        : get_stage(side).stride == 1 ? "outside"
                                                      : "…");
    if (voxel_offset < 0) continue;
    if (const Label* labels = sample.labels.voxels.get())
      text += labels[voxel_offset] == kIgnoreLabel ? ", ignored" : fmt::format(", label {}", labels[voxel_offset]);
    if (const Labels* predicted_labels = find_prediction(get_stage(side)))
      text += fmt::format(", predicted {}", predicted_labels->voxels.get()[voxel_offset]);
  }
  return QString::fromStdString(text);
}

}  // namespace augscope
