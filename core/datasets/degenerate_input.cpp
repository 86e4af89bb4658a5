#include "datasets/degenerate_input.h"

#include <algorithm>

#include "base/text.h"

namespace augscope {
namespace {

/// An axis is collapsed if it shrinks by this factor to at most kMaxCollapsedExtent voxels.
constexpr double kCollapseFactor = 4;
constexpr double kMaxCollapsedExtent = 2;
/// A volume is collapsed if it shrinks by kCollapseFactor per axis to less than this fraction of the patch.
constexpr double kMinPatchFraction = 0.01;
constexpr double kMaxAxisUpsamplingFactor = 100;
constexpr double kMaxVolumeUpsamplingFactor = 8 * 8 * 8;
constexpr int kMinCropVoxelCount = 8;

/// The contrast of a channel is the range of its intensities without this fraction of outliers at each end.
constexpr double kOutlierFraction = 0.001;
/// The minimum contrast after normalization, for schemes whose output has a scale of 1.
constexpr double kMinNormalizedContrast = 0.01;
/// The minimum contrast of a CT channel, as a fraction of the clipping range.
constexpr double kMinClipRangeFraction = 0.05;

/// Returns a sorted sample of the voxels of `channel` that `normalization` covers.
std::vector<float> sample_sorted_intensities(const Scan& scan, int channel, const ChannelNormalization& normalization) {
  constexpr std::ptrdiff_t kMaxSampleCount = 1 << 15;
  // A prime stride above the voxel limit visits distinct voxels, and does not alias with rows or slices.
  constexpr std::ptrdiff_t kStride = 2654435761;
  const std::ptrdiff_t voxel_count = scan.image.grid.shape.size();
  std::vector<float> intensities;
  for (std::ptrdiff_t i = 0; i < voxel_count && std::ssize(intensities) < kMaxSampleCount; ++i) {
    const std::ptrdiff_t index = i * kStride % voxel_count;
    if (!normalization.is_masked() || scan.labels.voxels.get()[index] >= 0)
      intensities.push_back(scan.image.voxels.get()[channel * voxel_count + index]);
  }
  std::ranges::sort(intensities);
  return intensities;
}

struct ChannelDiagnosis {
  std::string cause;             ///< Empty if the channel has contrast.
  bool is_incompatible = false;  ///< If true, contrast in another channel does not compensate.
};

ChannelDiagnosis diagnose_channel(const Scan& scan, int channel, const kernels::Moments& moments,
                                  const ChannelNormalization& normalization) {
  if (moments.is_constant())
    return {moments.count == 0 || moments.min == 0 ? "all voxels are 0"
                                                   : fmt::format("the image is constant ({:g})", moments.min)};
  if (normalization.scheme == ChannelNormalization::Scheme::None) return {};
  const std::vector<float> intensities = sample_sorted_intensities(scan, channel, normalization);
  const auto get_quantile = [&](double fraction) -> double {
    return intensities[std::lround(fraction * static_cast<double>(intensities.size() - 1))];
  };
  const double low = get_quantile(kOutlierFraction);
  const double high = get_quantile(1 - kOutlierFraction);
  const std::string description =
      fmt::format("{:g} % of the voxels are in [{:g}, {:g}]", 100 * (1 - 2 * kOutlierFraction), low, high);
  if (normalization.scheme != ChannelNormalization::Scheme::Ct) {
    if (high - low >= kMinNormalizedContrast * normalization.compute_center_and_scale(moments).second) return {};
    return {fmt::format("{}, so {} of the range [{:g}, {:g}] leaves a nearly constant image", description,
                        ChannelNormalization::kSchemeNames.at(static_cast<std::size_t>(normalization.scheme)),
                        moments.min, moments.max)};
  }
  const double clip_low = normalization.clip_range.low;
  const double clip_high = normalization.clip_range.high;
  const double min_contrast = kMinClipRangeFraction * (clip_high - clip_low);
  const auto describe_clipping = [&](const char* consequence) {
    return fmt::format(
        "{}, and CTNormalization clips to [{:g}, {:g}], {}. Check that the scan has the intensity units "
        "and offset of the training data",
        description, clip_low, clip_high, consequence);
  };
  if (std::min(high, clip_high) - std::max(low, clip_low) <= min_contrast)
    return {describe_clipping("which leaves a nearly constant image"),
            moments.max <= clip_low || moments.min >= clip_high};
  // Stored CT values that lack their negative intercept keep the contrast of air, but saturate all tissue.
  if (clip_low < -min_contrast && moments.min >= 0 && get_quantile(0.75) > clip_high)
    return {describe_clipping("which saturates over 25 % of a scan without negative values"), true};
  return {};
}

}  // namespace

std::optional<std::string> diagnose_degenerate_size(const CropGeometry& crop_geometry, const Plans& plans) {
  const Shape crop_shape = crop_geometry.get_crop_shape();
  if (crop_shape.size() < kMinCropVoxelCount && crop_shape.size() < crop_geometry.source_grid.shape.size())
    return fmt::format("the bounding box of the nonzero voxels is only {}",
                       format_dimensions(crop_geometry.crop_box.size));
  const Vector extents = crop_geometry.compute_resampled_extents(plans);
  const double voxel_count = extents[0] * extents[1] * extents[2];
  const double volume_factor = voxel_count / crop_shape.get_voxel_count();
  bool is_degenerate = volume_factor > kMaxVolumeUpsamplingFactor ||
                       (volume_factor * std::pow(kCollapseFactor, 3) <= 1 &&
                        voxel_count < kMinPatchFraction * plans.patch_size.get_voxel_count());
  for (int axis = 0; axis < 3; ++axis) {
    is_degenerate |= extents[axis] > kMaxAxisUpsamplingFactor * crop_shape[axis] ||
                     (extents[axis] <= kMaxCollapsedExtent && extents[axis] * kCollapseFactor <= crop_shape[axis]);
  }
  if (!is_degenerate) return std::nullopt;
  return fmt::format("resampling from a spacing of {} mm to the plans' {} mm turns {} voxels into {}. {}",
                     format_dimensions(crop_geometry.get_spacing()), format_dimensions(plans.spacing),
                     format_dimensions(crop_geometry.crop_box.size), format_dimensions(extents),
                     crop_geometry.source_grid.is_planar
                         ? "Save the 2D file as a 3D file with one slice, so that it has a slice spacing"
                         : "Check the spacing and the unit in the header");
}

std::optional<std::string> diagnose_degenerate_intensities(const Scan& cropped_scan,
                                                           const std::vector<kernels::Moments>& channel_moments,
                                                           const Plans& plans) {
  const int channel_count = cropped_scan.image.channel_count;
  std::vector<std::string> causes;
  for (int channel = 0; channel < channel_count; ++channel) {
    auto [cause, is_incompatible] =
        diagnose_channel(cropped_scan, channel, channel_moments[channel], plans.channel_normalizations[channel]);
    if (cause.empty()) continue;
    if (channel_count > 1) cause = fmt::format("channel {}: {}", channel, cause);
    if (is_incompatible) return cause;
    causes.push_back(cause);
  }
  return std::ssize(causes) == channel_count ? std::optional(join_truncated(causes)) : std::nullopt;
}

}  // namespace augscope
