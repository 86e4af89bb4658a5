#include "ui/viewer/widgets/slice_grid.h"

#include "ui/viewer/widgets/vtk_canvas.h"

namespace augscope {

SliceGrid::SliceGrid(ViewState& view_state, bool use_opengl, QWidget* parent)
    : QWidget(parent), view_state_(view_state) {
  const auto collect_panes = [this] {
    std::vector<CanvasPane> panes;
    panes.reserve(views_.size());
    for (const SliceView* view : views_) {
      panes.push_back({view->isHidden() ? QRect() : view->geometry(), view->get_image(),
                       view->get_image_rect().translated(view->pos())});
    }
    return panes;
  };
  canvas_ = use_opengl ? make_vtk_canvas(collect_panes, this) : new QWidget(this);
  auto* outer_layout = new QVBoxLayout(this);
  outer_layout->setContentsMargins({});
  outer_layout->addWidget(canvas_);
  grid_layout_ = new QGridLayout(canvas_);
  grid_layout_->setContentsMargins({});
  grid_layout_->setSpacing(3);
  for (const Side side : {Side::A, Side::B}) {
    for (const AnatomicalPlane plane : {AnatomicalPlane::Axial, AnatomicalPlane::Coronal, AnatomicalPlane::Sagittal}) {
      views_.push_back(new SliceView(view_state, side, plane, !use_opengl, canvas_));
    }
  }
  arrange_views();
  connect(&view_state, &ViewState::view_changed, this, &SliceGrid::refresh_views);
}

void SliceGrid::refresh_views() {
  if (view_state_.get_comparison_mode() == ComparisonMode::Volume) return;
  const std::pair requested_arrangement(view_state_.get_maximized_plane(),
                                        view_state_.get_comparison_mode() == ComparisonMode::SideBySide);
  if (std::exchange(arrangement_, requested_arrangement) != requested_arrangement) arrange_views();
  for (SliceView* view : views_) view->refresh_image();
  canvas_->update();
}

void SliceGrid::arrange_views() {
  const auto& [maximized_plane, is_side_by_side] = arrangement_;
  for (int view_index = 0; view_index < std::ssize(views_); ++view_index) {
    SliceView* view = views_[view_index];
    const bool is_visible =
        (!maximized_plane || maximized_plane == view->get_plane()) && (is_side_by_side || view_index >= 3);
    // In the three-view layout, two views are stacked in the left column and the third spans the right column.
    const QPoint grid_position = maximized_plane   ? QPoint(is_side_by_side ? view_index / 3 : 0, 0)
                                 : is_side_by_side ? QPoint(view_index % 3, view_index / 3)
                                                   : QPoint(view_index == 5 ? 1 : 0, view_index == 4 ? 1 : 0);
    grid_layout_->removeWidget(view);
    if (is_visible)
      grid_layout_->addWidget(view, grid_position.y(), grid_position.x(),
                              !maximized_plane && !is_side_by_side && view_index == 5 ? 2 : 1, 1);
    view->setVisible(is_visible);
  }
}

}  // namespace augscope
