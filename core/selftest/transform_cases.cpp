#include "selftest/transform_cases.h"

#include "base/text.h"
#include "datasets/phantom/spine_phantom.h"
#include "ops/geometry.h"
#include "ops/scan_conversion.h"
#include "transforms/bank.h"
#include "transforms/registry.h"

namespace augscope {
namespace {

// The config blocks to test, keyed by transform name. An unlisted transform runs with its default parameters.
constexpr const char* kTransformCaseBlocks = R"({
  "RandomFlipTransformGPU": [{"flip_axis": [0, 1, 2]}],
  "RandomAffineGPU": [{}, {"resample": "nearest"}],
  "RandomSynthSegGPU": [{}, {"em_label_completion": true, "in_seg": 1, "mix_prob": 1}],
  "PaletteSynthesisGPU": [{"mix_prob": 1},
    {"initial_partitioner": {"type": "em_gmm"}, "refinement_partitioners": [{"type": "em_gmm"}, {"type": "voronoi"}]}],
  "RandomDomainTransferGPU": [{"any_source": true, "p_spatial_mix": 0},
    {"any_source": true, "p_spatial_mix": 1, "bias_field_std": 0.3}],
  "RandomRedistributeSegGPU": [{"confine_prob": 0}, {"confine_prob": 1, "seg_unit": "component"},
    {"confine_prob": 1, "seg_feather": 1, "bg_split": "em"}],
  "RandomRandConvGPU": [{"kernel_sizes": [1]}, {"kernel_sizes": [3]}, {"kernel_sizes": [5, 7], "retain_stats": true},
    {"kernel_sizes": [9]}],
  "RandomClampGPU": [{"max_clamp_amount": 0.2}],
  "RandomGammaGPU": [{}, {"in_seg": 1, "out_seg": 1, "seg_unit": "component", "bg_split": "em", "seg_feather": 1}],
  "RandomCropTransformGPU": [{"crop": [0.3, 0.8]}],
  "RobustZscoreNormalizationGPU": [{}, {"spread": "mad", "stats_from": "seg"}],
  "MeanScaleNormalizationGPU": [{"stats_from": "seg"}],
  "ArtifactTransform": [{"motion": true}, {"ghosting": true, "spike": true, "bias_field": true},
    {"blur": true, "noise": true, "swap": true}],
  "SpatialCustomTransform": [{"flip": true, "affine": true}, {"elastic": true, "anisotropy": true}],
  "SpatialTransform": [{"random_crop": true, "patch_center_dist_from_border": 1, "padding_mode_image": "reflection"},
    {"random_crop": false, "patch_center_dist_from_border": 0, "p_rotation": 1, "p_scaling": 1, "p_elastic_deform": 1},
    {"random_crop": false, "patch_center_dist_from_border": 0, "p_rotation": 1, "bg_style_seg_sampling": false}],
  "MultiplicativeBrightnessTransform": [{"multiplier_range": [0.5, 2], "synchronize_channels": false}],
  "ContrastTransform": [{"contrast_range": [0.5, 2], "preserve_range": true, "synchronize_channels": false}],
  "SimulateLowResolutionTransform":
    [{"scale": [0.1, 0.8], "synchronize_channels": false, "synchronize_axes": false, "ignore_axes": []}],
  "GammaTransform":
    [{"gamma": [0.5, 2], "p_invert_image": 0.5, "p_retain_stats": 1, "p_per_channel": 1, "synchronize_channels": false}],
  "MirrorTransform": [{"allowed_axes": [0, 1, 2]}]
})";

}  // namespace

std::vector<TransformCase> list_transform_cases(const Path& scratch_directory) {
  const Path bank_path = scratch_directory / "bank.npz";
  Bank{{"A", "B"}, 2, 3, {{{"A", "B"}, {1, 0.2F, 0, 0.1F, 0.9F, 0.4F}}}}.save(bank_path);
  const Json blocks = Json::parse(kTransformCaseBlocks);
  std::vector<TransformCase> cases;
  for (const TransformDescriptor& descriptor : get_transform_registry()) {
    for (Json block : blocks.value(descriptor.name, Json::array({Json::object()}))) {
      const std::string title = block.empty() ? descriptor.name : fmt::format("{} {}", descriptor.name, block.dump());
      if (!descriptor.probability_options.is_always_applied) block["p"] = 1;
      if (descriptor.name == "RandomDomainTransferGPU") block["bank_path"] = bank_path;
      cases.push_back({title, &descriptor, {{get_section_name(descriptor.section), {{descriptor.name, block}}}}});
    }
  }
  return cases;
}

Sample make_phantom_sample(const Device& device, Shape shape, int channel_count, int variant_index) {
  const Scan scan = make_spine_phantom(shape);
  Sample sample = to_sample(device, scan, NormalizationMode::ZScore);
  const Sample original_sample = sample;
  for (int channel = 1; channel < channel_count; ++channel) {
    Sample flipped_sample = original_sample;
    flip_sample(device, flipped_sample, {channel % 3});
    sample.channels.push_back(flipped_sample.channels[0]);
  }
  if (variant_index > 0)
    crop_or_pad(device, sample, {variant_index, -2 * variant_index, 3 * variant_index}, shape,
                {BorderMode::Fill, -1.0 * variant_index});
  return sample;
}

HostVoxels HostVoxels::download(const Device& device, const Sample& sample) {
  const std::ptrdiff_t voxel_count = sample.shape.size();
  HostVoxels host_voxels;
  for (const ChannelBuffer& channel : sample.channels) {
    std::copy_n(device.to_host(channel.voxels, voxel_count).get(), voxel_count, std::back_inserter(host_voxels.image));
  }
  if (sample.labels)
    std::copy_n(device.to_host(sample.labels.voxels, voxel_count).get(), voxel_count,
                std::back_inserter(host_voxels.labels));
  if (sample.visibility_mask)
    std::copy_n(device.to_host(sample.visibility_mask, voxel_count).get(), voxel_count,
                std::back_inserter(host_voxels.visibility_mask));
  return host_voxels;
}

}  // namespace augscope
