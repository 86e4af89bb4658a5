// Display state of the preview: stages A and B, cursor, cameras and overlays. All views share one ViewState, which
// keeps them synchronized.
#pragma once

#include <QObject>

#include "ui/pipeline/models/preview.h"
#include "ui/viewer/models/slice_layout.h"

namespace augscope {

enum class Side : std::uint8_t { A, B };
enum class ComparisonMode : std::uint8_t { SideBySide, Wipe, Difference, Volume };

class ViewState : public QObject {
  Q_OBJECT

 public:
  struct Camera {
    double zoom_factor = 1;  ///< A factor of 1 fits the slice to the view.
    QPointF pan_offset_mm;
  };
  /// A model's predicted labels, and the input channels that identify their stage.
  struct Prediction {
    std::vector<ChannelBuffer> channels;
    Labels labels;
  };

  using QObject::QObject;

  /// Sets the displayed preview. If the scan changed, moves the cursor to the preview's focus voxel and resets the
  /// cameras.
  void set_preview(std::shared_ptr<const Preview> preview);
  [[nodiscard]] const Preview* get_preview() const { return preview_.get(); }

  /// Returns the index of the stage displayed on `side`. Side A defaults to the shared geometric output and side B to
  /// the last stage. The selection persists across previews.
  [[nodiscard]] int get_stage_index(Side side) const;
  [[nodiscard]] const StageImage& get_stage(Side side) const { return preview_->stages[get_stage_index(side)]; }
  /// True if stage A or B is subsampled and must be recomputed at full resolution.
  [[nodiscard]] bool has_subsampled_stage() const {
    return get_stage(Side::A).stride > 1 || get_stage(Side::B).stride > 1;
  }
  [[nodiscard]] const std::array<std::string, 2>& get_selected_stage_ids() const { return selected_stage_ids_; }
  void select_stage(Side side, int stage_index);
  void advance_stage(Side side, int offset);
  [[nodiscard]] ComparisonMode get_comparison_mode() const { return comparison_mode_; }
  void set_comparison_mode(ComparisonMode mode);

  /// Returns the cursor's voxel index on the preview's grid, in array axis order.
  [[nodiscard]] const Index3& get_cursor_voxel() const { return cursor_voxel_; }
  void set_cursor_voxel(Index3 voxel);
  [[nodiscard]] int get_channel_index() const { return channel_index_; }
  void set_channel_index(int channel_index);

  [[nodiscard]] const Camera& get_camera(AnatomicalPlane plane) const {
    return cameras_.at(static_cast<std::size_t>(plane));
  }
  void set_camera(AnatomicalPlane plane, Camera camera);
  void reset_cameras();
  [[nodiscard]] std::optional<AnatomicalPlane> get_maximized_plane() const { return maximized_plane_; }
  void toggle_maximized_plane(AnatomicalPlane plane);

  /// Returns the label overlay's opacity in [0, 1], or 0 while the labels are hidden.
  [[nodiscard]] double get_label_opacity() const { return are_labels_visible_ ? label_opacity_ : 0; }
  void set_labels_visible(bool is_visible);
  void adjust_label_opacity(double delta);
  /// For each stage that has a prediction, the predicted labels are displayed instead of the reference labels.
  void set_predictions(std::vector<Prediction> predictions);
  [[nodiscard]] const Labels* find_prediction(const StageImage& stage) const;

  /// Returns the intensity window of `stage` or, while the window is locked, the window of stage B at the time of
  /// locking.
  [[nodiscard]] Range get_intensity_window(const StageImage& stage) const {
    return locked_window_.value_or(stage.channel_summaries[channel_index_]->intensity_window);
  }
  void set_window_locked(bool is_locked);
  /// Returns the absolute difference at which the difference view's color saturates.
  [[nodiscard]] double compute_difference_scale() const;

  [[nodiscard]] VoxelColorMap make_color_map(const StageImage& stage) const;
  /// Renders the slice at the cursor for the current comparison mode. Wipe and difference images use the box of stage
  /// B.
  [[nodiscard]] QImage render_slice(Side side, AnatomicalPlane plane) const;
  /// Returns a counter that increments on each display change other than a cursor or camera movement.
  [[nodiscard]] int get_revision() const { return revision_; }
  /// Formats the cursor's voxel and world coordinates, and the intensity and label of both stages at the cursor.
  [[nodiscard]] QString format_cursor_readout() const;

 Q_SIGNALS:
  void view_changed();
  /// Emitted before view_changed() when the preview, the selection of stage A or B, or the channel changes.
  void stages_changed();

 private:
  void invalidate_views();
  void notify_stages_changed();

  std::shared_ptr<const Preview> preview_;
  std::array<std::string, 2> selected_stage_ids_{StageImage::kSharedId, ""};
  ComparisonMode comparison_mode_ = ComparisonMode::SideBySide;
  int revision_ = 0;
  Index3 cursor_voxel_{};
  int channel_index_ = 0;
  std::array<Camera, 3> cameras_;
  std::optional<AnatomicalPlane> maximized_plane_;
  bool are_labels_visible_ = true;
  double label_opacity_ = 0.2;
  std::vector<Prediction> predictions_;
  std::optional<Range> locked_window_;
};

}  // namespace augscope
