#include "image/label_alignment.h"

#include <algorithm>

#include "base/error.h"
#include "base/limits.h"
#include "base/text.h"
#include "image/image_reader.h"
#include "image/label_values.h"

namespace augscope {
namespace {

/// Maximum distance of a label value from an integer. It accepts rounding errors from slope/intercept scaling, but not
/// interpolated labels.
constexpr float kIntegerTolerance = 0.05F;
/// Maximum relative difference between the spacings of files that are aligned by voxel index.
constexpr double kSpacingTolerance = 0.01;

Buffer<Label> round_to_labels(const Volume& label_map) {
  if (label_map.moments.min < -1.5F || label_map.moments.max >= limits::kMaxLabel + 0.5F) {
    throw InputError(fmt::format("{}: label values must be in [-1, {}], got values in [{:g}, {:g}]", label_map.name,
                                 limits::kMaxLabel, label_map.moments.min, label_map.moments.max));
  }
  const std::ptrdiff_t element_count = label_map.size();
  const Buffer<Label> labels = Device().allocate<Label>(element_count);
  const float* values = label_map.voxels.get();
  Label* output = labels.get();
  const auto round_to_integer = [](float value) { return static_cast<int>(value + 2.5F) - 2; };
  const auto is_fractional = [&](float value) {
    return std::abs(value - static_cast<float>(round_to_integer(value))) > kIntegerTolerance;
  };
  std::transform(values, values + element_count, output,
                 [&](float value) { return static_cast<Label>(round_to_integer(value)); });
  if (const auto fractional_count = std::count_if(values, values + element_count, is_fractional);
      fractional_count > 0) {
    throw InputError(
        fmt::format("{}: not a label map: {} voxels have non-integer values, such as {:g}. Threshold a soft mask first",
                    label_map.name, fractional_count, *std::find_if(values, values + element_count, is_fractional)));
  }
  return labels;
}

/// Converts `one_hot_channels` to a label map. Channel 0 is treated as background if every voxel has a nonzero channel.
Buffer<Label> decode_one_hot(const Volume& label_map, const Label* one_hot_channels) {
  const std::ptrdiff_t voxel_count = label_map.grid.shape.size();
  Buffer<Label> labels = Device().allocate<Label>(voxel_count);
  Label* output = labels.get();
  std::fill_n(output, voxel_count, 0);
  for (int channel = 0; channel < label_map.channel_count; ++channel) {
    for (std::ptrdiff_t i = 0; i < voxel_count; ++i) {
      const Label one_hot_value = one_hot_channels[channel * voxel_count + i];
      if (one_hot_value == 0) continue;
      if (one_hot_value != 1 || output[i] != 0)
        throw InputError(fmt::format("{}: a label map with {} channels must be one-hot, but channel {} {}",
                                     label_map.name, label_map.channel_count, channel,
                                     one_hot_value != 1 ? fmt::format("contains the value {}", one_hot_value)
                                                        : fmt::format("overlaps channel {}", output[i] - 1)));
      output[i] = static_cast<Label>(channel + 1);
    }
  }
  const std::ptrdiff_t unassigned_count = std::count(output, output + voxel_count, 0);
  if (unassigned_count > 0 && 2 * std::count(output, output + voxel_count, 1) > voxel_count)
    throw InputError(
        fmt::format("{}: ambiguous one-hot encoding: channel 0 covers most voxels, like a background channel, but {} "
                    "voxels have no channel set. Save the labels as a single-channel integer label map",
                    label_map.name, unassigned_count));
  if (unassigned_count == 0) std::for_each(output, output + voxel_count, [](Label& label) { --label; });
  return labels;
}

/// Returns false if the header gives neither an orientation, nor axis directions, nor an origin.
bool has_position(const Grid& grid) {
  return grid.space_code != 0 ||
         (!grid.nifti_geometry && grid.affine.normalize_columns().rows != Affine::make_lps_to_ras().rows);
}

/// Returns the grids that programs assign to the file of `grid`, and hence to a map that they derive from it. The first
/// is `grid`, and the second is the qform's grid, or `grid` again if there is no qform.
std::vector<Grid> list_grid_interpretations(const Grid& grid) {
  if (grid.nifti_geometry && grid.space_code == 0) return {};
  std::vector<Grid> grids{grid, grid};
  if (const std::optional<NiftiGeometry> nifti = grid.compute_nifti_geometry(); nifti && nifti->qform_code != 0)
    grids[1].affine = Affine::make_scaling(grid.millimeters_per_unit) * nifti->qform;
  if (grid.is_planar) return grids;
  for (const auto library : {ImageReader::Library::SimpleItk, ImageReader::Library::Nibabel})
    grids.push_back(ImageReader{library}.compute_stored_grid(grid));
  return grids;
}

std::optional<AxisPermutation> match_grids(const Grid& source_grid, const Grid& target_grid) {
  const AxisPermutation permutation = AxisPermutation::from_grids(source_grid, target_grid);
  return target_grid.coincides_with(permutation(source_grid)) ? std::optional(permutation) : std::nullopt;
}

/// Returns the permutation under which an interpretation of `source_grid` coincides with one of `target_grid`.
std::optional<AxisPermutation> match_grid_interpretations(const Grid& source_grid, const Grid& target_grid) {
  const std::vector<Grid> source_grids = list_grid_interpretations(source_grid);
  const std::vector<Grid> target_grids = list_grid_interpretations(target_grid);
  if (source_grids.empty() || target_grids.empty()) return std::nullopt;
  // If the sforms and the qforms each match under one permutation, a match of an sform with a qform is accidental.
  std::optional<AxisPermutation> permutation = match_grids(source_grids[0], target_grids[0]);
  if (permutation && permutation == match_grids(source_grids[1], target_grids[1])) return permutation;
  for (const Grid& source : source_grids) {
    for (const Grid& target : target_grids) {
      if (target.coincides_with(source)) return AxisPermutation{};
      if (!permutation) permutation = match_grids(source, target);
    }
  }
  return permutation;
}

/// Returns false if the spacings differ, unless one grid is oriented and the other has only default values.
bool have_compatible_spacing(const Grid& a, const Grid& b) {
  const auto has_default_geometry = [](const Grid& grid) {
    return !has_position(grid) && grid.get_spacing() == Vector{1, 1, 1};
  };
  if ((has_default_geometry(a) && b.space_code != 0) || (has_default_geometry(b) && a.space_code != 0)) return true;
  return std::ranges::all_of(Index3{0, 1, 2}, [&](int axis) {
    return a.get_file_shape()[axis] == 1 ||
           std::abs(a.get_spacing()[axis] / b.get_spacing()[axis] - 1) <= kSpacingTolerance;
  });
}

}  // namespace

AxisPermutation find_axis_permutation(Volume& image, const Volume& other_volume, std::string_view content_name) {
  const Grid& grid = image.grid;
  const Grid& other_grid = other_volume.grid;
  if (const std::optional<AxisPermutation> permutation = match_grid_interpretations(other_grid, grid))
    return *permutation;
  const bool has_positions = has_position(grid) && has_position(other_grid);
  const Grid permuted_grid = has_positions ? AxisPermutation::from_grids(other_grid, grid)(other_grid) : other_grid;
  if (permuted_grid.shape != grid.shape) {
    throw InputError(fmt::format("{}: the {} has {} voxels ({}), but {} has {} ({}). Resample the {} to the image grid",
                                 other_volume.name, content_name, format_dimensions(other_grid.get_file_shape()),
                                 other_grid.get_orientation_code(), image.name,
                                 format_dimensions(grid.get_file_shape()), grid.get_orientation_code(), content_name));
  }
  if (has_positions) {
    const double offset_mm = grid.compute_max_corner_distance_mm(permuted_grid.affine);
    throw InputError(
        fmt::format("{}: the {} is offset by up to {} mm ({} voxels) from {}. Check that both files belong to the same "
                    "scan and have correct headers",
                    other_volume.name, content_name, format_number(offset_mm),
                    format_number(offset_mm / std::ranges::min(grid.get_spacing())), image.name));
  }
  if (!have_compatible_spacing(grid, other_grid)) {
    throw InputError(
        fmt::format("{}: the {} has a spacing of {} mm, but {} has {} mm. Check that both files belong to the same "
                    "scan and have correct headers",
                    other_volume.name, content_name, format_dimensions(other_grid.get_spacing()), image.name,
                    format_dimensions(grid.get_spacing())));
  }
  if ((grid.space_code == 0) != (other_grid.space_code == 0))
    image.warnings.push_back(
        fmt::format("the {} file has no orientation, so the image and the {} were aligned by voxel index",
                    grid.space_code == 0 ? "image" : content_name, content_name));
  return {};
}

Labels align_label_map(Volume& image, const Volume& label_map) {
  const AxisPermutation permutation = find_axis_permutation(image, label_map, "label map");
  Buffer<Label> label_voxels = round_to_labels(label_map);
  if (label_map.channel_count > 1) label_voxels = decode_one_hot(label_map, label_voxels.get());
  Labels labels{permutation(label_voxels, label_map.grid.shape),
                find_unique_labels(label_voxels.get(), label_map.grid.shape.size())};

  if (labels.values.size() > limits::kMaxRegions) {
    throw InputError(fmt::format("{}: the label map has {} distinct values; the limit is {}", label_map.name,
                                 labels.values.size(), limits::kMaxRegions));
  }
  for (const std::string& warning : label_map.warnings) image.warnings.push_back("label map: " + warning);
  return labels;
}

bool is_probable_label_map(const Volume& volume) {
  if (volume.moments.min < -1.5F) return false;
  const float* values = volume.voxels.get();
  std::ptrdiff_t equal_neighbor_balance = 0;
  for (std::ptrdiff_t i = 1; i < volume.size(); ++i) {
    if (values[i] <= 0) continue;
    if (std::abs(values[i] - std::rint(values[i])) > kIntegerTolerance) return false;
    equal_neighbor_balance += values[i] == values[i - 1] ? 1 : -1;
  }
  return equal_neighbor_balance >= 0;
}

}  // namespace augscope
