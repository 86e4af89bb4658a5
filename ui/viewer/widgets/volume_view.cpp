#include "ui/viewer/widgets/volume_view.h"

#include <QVTKOpenGLNativeWidget.h>
#include <vtkActor.h>
#include <vtkAnnotatedCubeActor.h>
#include <vtkCamera.h>
#include <vtkColorTransferFunction.h>
#include <vtkDiscreteFlyingEdges3D.h>
#include <vtkGPUVolumeRayCastMapper.h>
#include <vtkImageData.h>
#include <vtkInteractorStyleTrackballCamera.h>
#include <vtkLookupTable.h>
#include <vtkMatrix4x4.h>
#include <vtkOutlineSource.h>
#include <vtkPiecewiseFunction.h>
#include <vtkPolyDataMapper.h>
#include <vtkPolyDataNormals.h>
#include <vtkProperty.h>
#include <vtkRenderWindow.h>
#include <vtkRenderWindowInteractor.h>
#include <vtkRenderer.h>
#include <vtkVolume.h>
#include <vtkVolumeProperty.h>
#include <vtkWindowedSincPolyDataFilter.h>

#include "base/limits.h"
#include "ops/geometry.h"
#include "ui/common/widgets/theme.h"

namespace augscope {
namespace {

constexpr double kMaxRenderedVoxelCount = 2.2e6;

/// Allocates an uninitialized image for `stage` in the voxel coordinates of the preview grid, padded by `margin_voxels`
/// on every side.
vtkSmartPointer<vtkImageData> allocate_vtk_image(const StageImage& stage, int scalar_type, int margin_voxels) {
  const auto image = vtkSmartPointer<vtkImageData>::New();
  const Shape shape = stage.sample.shape;
  image->SetExtent(-margin_voxels, shape.w - 1 + margin_voxels, -margin_voxels, shape.h - 1 + margin_voxels,
                   -margin_voxels, shape.d - 1 + margin_voxels);
  image->SetOrigin(stage.box.start[2], stage.box.start[1], stage.box.start[0]);
  image->SetSpacing(stage.stride, stage.stride, stage.stride);
  image->AllocateScalars(scalar_type, 1);
  return image;
}

vtkSmartPointer<vtkImageData> create_grayscale_image(const StageImage& stage, int channel_index,
                                                     Range intensity_window) {
  vtkSmartPointer<vtkImageData> image = allocate_vtk_image(stage, VTK_UNSIGNED_CHAR, 0);
  const float* values = stage.sample.channels[channel_index].data();
  std::transform(
      values, values + stage.sample.shape.size(), static_cast<uchar*>(image->GetScalarPointer()), [=](float value) {
        return static_cast<uchar>(
            255 * kernels::saturate((value - intensity_window.low) / (intensity_window.high - intensity_window.low)));
      });
  return image;
}

vtkSmartPointer<vtkPolyData> extract_label_surfaces(const StageImage& stage) {
  const Labels& labels = stage.sample.labels;
  if (!labels || labels.values.back() <= 0) return vtkSmartPointer<vtkPolyData>::New();
  // One voxel of padding closes the surfaces at the volume boundary.
  const vtkSmartPointer<vtkImageData> image = allocate_vtk_image(stage, VTK_SHORT, 1);
  std::copy_n(pad_volume<Label>(Device(), labels.voxels.get(), stage.sample.shape, 1, {}).get(),
              image->GetNumberOfPoints(), static_cast<Label*>(image->GetScalarPointer()));
  const vtkNew<vtkDiscreteFlyingEdges3D> contour_filter;
  contour_filter->SetInputData(image);
  contour_filter->ComputeNormalsOff();
  for (int contour_index = 0; const int label : labels.values) {
    if (label > 0) contour_filter->SetValue(contour_index++, label);
  }
  contour_filter->Update();
  if (contour_filter->GetOutput()->GetNumberOfPoints() == 0) return contour_filter->GetOutput();
  const vtkNew<vtkWindowedSincPolyDataFilter> smoothing_filter;
  smoothing_filter->SetInputConnection(contour_filter->GetOutputPort());
  smoothing_filter->NormalizeCoordinatesOn();
  const vtkNew<vtkPolyDataNormals> normals_filter;
  normals_filter->SetInputConnection(smoothing_filter->GetOutputPort());
  normals_filter->SplittingOff();
  normals_filter->ConsistencyOff();
  normals_filter->Update();
  return normals_filter->GetOutput();
}

/// Returns the boundary of the visibility mask of `stage`, which is empty if the stage has no mask.
vtkSmartPointer<vtkPolyData> extract_mask_surface(StageImage stage) {
  stage.sample.labels = {stage.sample.visibility_mask, {0, 1}};
  return extract_label_surfaces(stage);
}

class VolumeView final : public QVTKOpenGLNativeWidget {
 public:
  VolumeView(ViewState& view_state, JobTracker& job_tracker, QWidget* parent)
      : QVTKOpenGLNativeWidget(parent), view_state_(view_state), worker_(job_tracker) {
    setObjectName(QStringLiteral("volume"));
    setFocusPolicy(Qt::NoFocus);
    setToolTip(tr("Stage B. Drag to rotate, and use the wheel to zoom. S shows and hides the labels."));
    renderWindow()->SetMultiSamples(0);
    renderWindow()->GetInteractor()->SetInteractorStyle(vtkNew<vtkInteractorStyleTrackballCamera>());
    const QColor background_color(theme::kViewportBackgroundColor);
    renderer_->SetBackground(background_color.redF(), background_color.greenF(), background_color.blueF());
    renderWindow()->AddRenderer(renderer_);
    initialize_vtk_props();
    initialize_orientation_marker();
    connect(&view_state, &ViewState::view_changed, this, [this] { refresh_scene(); });
    connect(&job_tracker, &JobTracker::jobs_cancelled, this, [this] { cache_key_ = {}; });
  }

 protected:
  void showEvent(QShowEvent* event) override {
    QVTKOpenGLNativeWidget::showEvent(event);
    refresh_scene();
  }

 private:
  void initialize_vtk_props() {
    volume_->SetMapper(volume_mapper_);
    volume_->GetProperty()->SetInterpolationTypeToLinear();
    vtkColorTransferFunction* transfer_function = volume_->GetProperty()->GetRGBTransferFunction();
    transfer_function->RemoveAllPoints();
    transfer_function->AddRGBSegment(0, 0.1, 0.1, 0.1, 255, 1, 1, 1);
    const vtkNew<vtkLookupTable> lookup_table;
    lookup_table->SetNumberOfTableValues(limits::kMaxLabel + 1);
    for (int label = 1; label <= limits::kMaxLabel; ++label) {
      const QColor color(get_label_color(label));
      lookup_table->SetTableValue(label, color.redF(), color.greenF(), color.blueF());
    }
    surface_mapper_->SetLookupTable(lookup_table);
    surface_mapper_->SetScalarRange(-0.5, limits::kMaxLabel + 0.5);
    surface_actor_->SetMapper(surface_mapper_);
    surface_actor_->GetProperty()->SetAmbient(0.15);
    const vtkNew<vtkPolyDataMapper> outline_mapper;
    outline_mapper->SetInputConnection(outline_source_->GetOutputPort());
    crop_actor_->SetMapper(outline_mapper);
    const QColor outline_color(theme::kCropBoxColor);
    crop_actor_->GetProperty()->SetColor(outline_color.redF(), outline_color.greenF(), outline_color.blueF());
    crop_actor_->GetProperty()->SetLineWidth(2);
    crop_actor_->GetProperty()->LightingOff();
    mask_mapper_->ScalarVisibilityOff();
    mask_actor_->SetMapper(mask_mapper_);
    mask_actor_->GetProperty()->SetColor(crop_actor_->GetProperty()->GetColor());
    mask_actor_->GetProperty()->SetOpacity(0.2);
    for (vtkProp3D* prop : get_vtk_props()) {
      prop->VisibilityOff();
      renderer_->AddViewProp(prop);
    }
  }

  void initialize_orientation_marker() {
    const vtkNew<vtkAnnotatedCubeActor> cube_actor;
    cube_actor->SetXPlusFaceText("R");
    cube_actor->SetXMinusFaceText("L");
    cube_actor->SetYPlusFaceText("A");
    cube_actor->SetYMinusFaceText("P");
    cube_actor->SetZPlusFaceText("S");
    cube_actor->SetZMinusFaceText("I");
    cube_actor->SetFaceTextScale(0.6);
    cube_actor->SetTextEdgesVisibility(0);
    cube_actor->GetCubeProperty()->SetColor(0.25, 0.3, 0.38);
    orientation_renderer_->AddViewProp(cube_actor);
    orientation_renderer_->SetViewport(0, 0, 0.14, 0.2);
    orientation_renderer_->SetLayer(1);
    orientation_renderer_->InteractiveOff();
    renderWindow()->SetNumberOfLayers(2);
    renderWindow()->AddRenderer(orientation_renderer_);
    renderer_->AddObserver(vtkCommand::StartEvent, this, &VolumeView::update_orientation_marker);
  }

  void update_orientation_marker() {
    const double* view_direction = renderer_->GetActiveCamera()->GetDirectionOfProjection();
    orientation_renderer_->GetActiveCamera()->SetFocalPoint(0, 0, 0);
    orientation_renderer_->GetActiveCamera()->SetPosition(-4 * view_direction[0], -4 * view_direction[1],
                                                          -4 * view_direction[2]);
    orientation_renderer_->GetActiveCamera()->SetViewUp(renderer_->GetActiveCamera()->GetViewUp());
    orientation_renderer_->ResetCameraClippingRange();
  }

  [[nodiscard]] std::array<vtkProp3D*, 4> get_vtk_props() const {
    return {volume_, surface_actor_, crop_actor_, mask_actor_};
  }

  void refresh_scene() {
    if (!isVisible() || view_state_.get_preview() == nullptr) return;
    const VoxelColorMap color_map = view_state_.make_color_map(view_state_.get_stage(Side::B));
    StageImage stage = color_map.stage;
    if (const Labels* predicted_labels = view_state_.find_prediction(stage)) stage.sample.labels = *predicted_labels;
    if (color_map.label_opacity == 0) stage.sample.labels = {};
    const auto cache_key = std::tuple(stage.sample.channels[color_map.channel_index].voxels, stage.sample.labels.voxels,
                                      color_map.intensity_window.low, color_map.intensity_window.high);
    if (std::exchange(cache_key_, cache_key) == cache_key) return;
    worker_.replace_jobs([this, stage, channel_index = color_map.channel_index,
                          intensity_window = color_map.intensity_window,
                          grid = view_state_.get_preview()->grid](const Worker::JobContext& job_context) {
      const StageImage downsampled_stage = stage.make_subsampled(kMaxRenderedVoxelCount);
      job_context.post_result(
          [this, grid, crop_box = stage.sample.visibility_mask ? std::nullopt : stage.visible_box,
           mask_surface = extract_mask_surface(downsampled_stage),
           grayscale_image = create_grayscale_image(downsampled_stage, channel_index, intensity_window),
           surfaces = extract_label_surfaces(downsampled_stage)] {
            mask_mapper_->SetInputData(mask_surface);
            update_scene(grid, crop_box, grayscale_image, surfaces);
          });
    });
  }

  void update_scene(const Grid& grid, const std::optional<Box>& crop_box, vtkImageData* grayscale_image,
                    vtkPolyData* surfaces) {
    const vtkNew<vtkMatrix4x4> voxel_to_world;
    for (int element_index = 0; element_index < 12; ++element_index)
      voxel_to_world->SetElement(element_index / 4, element_index % 4,
                                 grid.affine.rows[element_index / 4][element_index % 4]);
    for (vtkProp3D* prop : get_vtk_props()) {
      prop->SetUserMatrix(voxel_to_world);
      prop->SetVisibility(prop != crop_actor_ || crop_box ? 1 : 0);
    }
    volume_mapper_->SetInputData(grayscale_image);
    surface_mapper_->SetInputData(surfaces);
    if (crop_box) {
      const auto& [start, size] = *crop_box;
      outline_source_->SetBounds(start[2] - 0.5, start[2] + size[2] - 0.5, start[1] - 0.5, start[1] + size[1] - 0.5,
                                 start[0] - 0.5, start[0] + size[0] - 0.5);
    }
    // Use a low opacity so that label surfaces remain visible. The unit distance scales with the scan's diagonal, which
    // makes the opacity independent of the scan size.
    vtkPiecewiseFunction* opacity_function = volume_->GetProperty()->GetScalarOpacity();
    opacity_function->RemoveAllPoints();
    opacity_function->AddSegment(60, 0, 255, surfaces->GetNumberOfPoints() > 0 ? 0.03 : 0.15);
    const double diagonal_length =
        compute_norm(grid.affine({1.0 * grid.shape.w, 1.0 * grid.shape.h, 1.0 * grid.shape.d}) - grid.affine({}));
    volume_->GetProperty()->SetScalarOpacityUnitDistance(diagonal_length / 200);
    orientation_renderer_->SetDraw(grid.space_code != 0 ? 1 : 0);
    if (diagonal_length_ == 0) {
      renderer_->GetActiveCamera()->SetPosition(-1, 0.6, 0.3);
      renderer_->GetActiveCamera()->SetViewUp(0, 0, 1);
    }
    const Vector origin = grid.affine({});
    if (diagonal_length_ != diagonal_length || origin_ != origin) {
      renderer_->ResetCamera();
      renderer_->GetActiveCamera()->Dolly(1.2);
    }
    diagonal_length_ = diagonal_length;
    origin_ = origin;
    renderer_->ResetCameraClippingRange();
    renderWindow()->Render();
  }

  ViewState& view_state_;
  vtkNew<vtkRenderer> renderer_;
  vtkNew<vtkRenderer> orientation_renderer_;
  vtkNew<vtkGPUVolumeRayCastMapper> volume_mapper_;
  vtkNew<vtkVolume> volume_;
  vtkNew<vtkPolyDataMapper> surface_mapper_;
  vtkNew<vtkActor> surface_actor_;
  vtkNew<vtkOutlineSource> outline_source_;
  vtkNew<vtkActor> crop_actor_;
  vtkNew<vtkPolyDataMapper> mask_mapper_;
  vtkNew<vtkActor> mask_actor_;
  std::tuple<Buffer<float>, Buffer<Label>, float, float> cache_key_;
  double diagonal_length_ = 0;
  Vector origin_{};
  Worker worker_;
};

}  // namespace

QWidget* make_volume_view(ViewState& view_state, JobTracker& job_tracker, QWidget* parent) {
  return new VolumeView(view_state, job_tracker, parent);
}

}  // namespace augscope
