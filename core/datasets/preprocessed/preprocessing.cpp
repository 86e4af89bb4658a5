#include "datasets/preprocessed/preprocessing.h"

#include "base/error.h"
#include "base/text.h"
#include "compute/launch/launchers.h"
#include "datasets/degenerate_input.h"
#include "datasets/preprocessed/cropping.h"
#include "ops/geometry.h"

namespace augscope {
namespace {

using Scheme = ChannelNormalization::Scheme;

/// Returns the labels whose negative values mark the voxels that `normalization` excludes, or null if it excludes none.
const Label* get_mask_labels(const Scan& scan, const ChannelNormalization& normalization) {
  return normalization.is_masked() ? scan.labels.voxels.get() : nullptr;
}

kernels::Moments compute_channel_moments(const Scan& scan, int channel, const ChannelNormalization& normalization,
                                         int thread_count) {
  const int voxel_count = scan.image.grid.shape.get_voxel_count();
  const float* input = scan.image.voxels.get() + channel * scan.image.grid.shape.size();
  const Label* mask_labels = get_mask_labels(scan, normalization);
  kernels::Moments moments;
  kernels::map_elements(kernels::Cpu{thread_count}, voxel_count, {.moments = &moments, .skip_nan = true},
                        [=](int i) { return mask_labels == nullptr || mask_labels[i] >= 0 ? input[i] : kNaN; });
  if (normalization.scheme == Scheme::Rgb && (moments.min < 0 || moments.max > 255))
    throw InputError(
        fmt::format("RGB channel values must be in [0, 255], got values in [{:g}, {:g}]", moments.min, moments.max));
  return moments;
}

/// Voxels that `normalization` excludes are copied unchanged.
void normalize_intensities(const Scan& scan, int channel, const ChannelNormalization& normalization,
                           const kernels::Moments& moments, float* output, int thread_count) {
  const int voxel_count = scan.image.grid.shape.get_voxel_count();
  const float* input = scan.image.voxels.get() + channel * scan.image.grid.shape.size();
  const Label* mask_labels = get_mask_labels(scan, normalization);
  const std::pair<float, float> center_and_scale = normalization.compute_center_and_scale(moments);
  const float center = center_and_scale.first;
  const float scale = center_and_scale.second;
  const Range clip_range = normalization.scheme == Scheme::Ct ? normalization.clip_range : Range{-kInfinity, kInfinity};
  kernels::map_elements(kernels::Cpu{thread_count}, voxel_count, {output}, [=](int i) {
    return mask_labels == nullptr || mask_labels[i] >= 0
               ? (kernels::clip(input[i], clip_range.low, clip_range.high) - center) / scale
               : input[i];
  });
}

/// Returns the spacing in millimeters if the plans' reader ignores the file's unit and the plans' spacing is nearer to
/// the converted spacing than to the reader's.
std::optional<Vector> find_converted_spacing(const CropGeometry& crop_geometry, const Plans& plans) {
  if (crop_geometry.source_grid.has_millimeter_unit()) return std::nullopt;
  const Vector spacing_mm = crop_geometry.axis_permutation(crop_geometry.source_grid).get_array_spacing();
  const auto compute_log_distance = [&](const Vector& a, const Vector& b) {
    return std::abs(std::log(a[0] / b[0] * a[1] / b[1] * a[2] / b[2]));
  };
  const bool is_unit_ignored = (plans.get_reader().library == ImageReader::Library::Nibabel) ==
                               (crop_geometry.source_grid.nifti_geometry != nullptr);
  return is_unit_ignored && compute_log_distance(spacing_mm, plans.spacing) <
                                compute_log_distance(crop_geometry.reader_spacing, plans.spacing)
             ? std::optional(spacing_mm)
             : std::nullopt;
}

}  // namespace

CropGeometry CropGeometry::from_grid(const Grid& file_grid, const Plans& plans) {
  CropGeometry crop_geometry{file_grid, plans.compute_axis_permutation(file_grid), {}};
  const ImageReader reader = plans.get_reader();
  const AxisPermutation reader_to_network =
      reader.compute_axis_permutation(file_grid).compute_inverse().compose_with(crop_geometry.axis_permutation);
  crop_geometry.reader_spacing = reader_to_network(reader.compute_array_grid(file_grid)).get_array_spacing();
  return crop_geometry;
}

Vector CropGeometry::compute_resampled_extents(const Plans& plans) const {
  Vector extents{};
  for (int axis = 0; axis < 3; ++axis)
    extents[axis] = std::max(1.0, std::rint(get_spacing()[axis] / plans.spacing[axis] * crop_box.size[axis]));
  return extents;
}

Grid CropGeometry::compute_preprocessed_grid(const Plans& plans) const {
  const Vector target_extents = compute_resampled_extents(plans);
  check_volume_size(fmt::format("the scan resampled from a spacing of {} mm to the target spacing of {} mm",
                                format_dimensions(get_spacing()), format_dimensions(plans.spacing)),
                    target_extents[0], target_extents[1], target_extents[2],
                    static_cast<double>(plans.channel_normalizations.size()));
  Grid result =
      axis_permutation(source_grid)
          .make_subgrid(crop_box.start, {static_cast<int>(target_extents[0]), static_cast<int>(target_extents[1]),
                                         static_cast<int>(target_extents[2])});
  const Vector index_scale{crop_box.size[2] / target_extents[2], crop_box.size[1] / target_extents[1],
                           crop_box.size[0] / target_extents[0]};
  result.affine = result.affine * Affine::make_scaling(index_scale).recenter({-0.5, -0.5, -0.5});
  return result;
}

Buffer<Label> CropGeometry::restore_labels(const Label* labels) const {
  const Shape uncropped_shape = axis_permutation(source_grid.shape);
  return axis_permutation.compute_inverse()(
      copy_box(Device(), labels, get_crop_shape(), uncropped_shape,
               {{{-crop_box.start[0]}, {-crop_box.start[1]}, {-crop_box.start[2]}}}, {}),
      uncropped_shape);
}

PreprocessResult preprocess_scan(Scan scan, const Plans& plans, int thread_count, bool allow_degenerate) {
  if (scan.image.channel_count != std::ssize(plans.channel_normalizations))
    throw InputError(fmt::format("the scan has {} channels, but the plans expect {}", scan.image.channel_count,
                                 plans.channel_normalizations.size()));
  const bool has_labels = static_cast<bool>(scan.labels);
  Volume image{scan.image.name, {}, scan.image.channel_count, {}, {}, scan.image.warnings};
  const auto report_degeneracy = [&](const std::optional<std::string>& cause, std::string_view option_effect) {
    if (!cause) return;
    if (!allow_degenerate) throw InputError(fmt::format("{}. To {}, add --allow-degenerate", *cause, option_effect));
    image.warnings.push_back(*cause);
  };
  CropGeometry crop_geometry = CropGeometry::from_grid(scan.image.grid, plans);
  if (const std::optional<Vector> spacing_mm = find_converted_spacing(crop_geometry, plans)) {
    report_degeneracy(
        fmt::format("{} ignores the file's unit and gives a spacing of {} for {} mm, but the plans have {}",
                    plans.reader_name, format_dimensions(crop_geometry.reader_spacing), format_dimensions(*spacing_mm),
                    format_dimensions(plans.spacing)),
        "convert the spacing to millimeters");
    crop_geometry.reader_spacing = *spacing_mm;
  }
  report_degeneracy(plans.get_reader().diagnose_reorientation(scan.image.grid), "use the scan as it is");
  if (plans.should_reorient() && scan.image.grid.space_code == 0)
    image.warnings.push_back(fmt::format("{} assumes that the file is stored as {}", plans.reader_name,
                                         plans.get_reader().compute_orientation_code(scan.image.grid)));
  scan.image = plans.get_reader().convert_image(std::move(scan.image));
  scan = crop_geometry.axis_permutation(std::move(scan));
  crop_geometry.crop_box = compute_nonzero_box(scan.image);
  image.grid = crop_geometry.compute_preprocessed_grid(plans);
  report_degeneracy(diagnose_degenerate_size(crop_geometry, plans), "use the scan as it is");
  scan = crop_scan(scan, crop_geometry.crop_box);
  std::vector<kernels::Moments> channel_moments;
  for (int channel = 0; channel < image.channel_count; ++channel)
    channel_moments.push_back(
        compute_channel_moments(scan, channel, plans.channel_normalizations[channel], thread_count));
  report_degeneracy(diagnose_degenerate_intensities(scan, channel_moments, plans), "use the scan as it is");

  const Shape source_shape = crop_geometry.get_crop_shape();
  const Shape target_shape = image.grid.shape;
  const Device device;
  image.voxels = device.allocate<float>(image.size());
  const Buffer<float> normalized_voxels =
      source_shape == target_shape ? nullptr : device.allocate<float>(source_shape.size());
  for (int channel = 0; channel < image.channel_count; ++channel) {
    float* output = image.voxels.get() + channel * target_shape.size();
    normalize_intensities(scan, channel, plans.channel_normalizations[channel], channel_moments[channel],
                          normalized_voxels ? normalized_voxels.get() : output, thread_count);
    if (normalized_voxels)
      VolumeResizer(source_shape, target_shape, crop_geometry.get_spacing(), plans.spacing, plans.image_interpolation)
          .resize_image(normalized_voxels.get(), output, thread_count);
  }
  Labels labels = has_labels ? scan.labels : Labels{};
  if (labels && source_shape != target_shape)
    labels.voxels =
        VolumeResizer(source_shape, target_shape, crop_geometry.get_spacing(), plans.spacing, plans.label_interpolation)
            .resize_labels(labels.voxels.get(), thread_count);
  return {{std::move(image), std::move(labels)}, crop_geometry};
}

}  // namespace augscope
