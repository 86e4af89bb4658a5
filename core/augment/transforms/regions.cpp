#include "transforms/regions.h"

#include <numeric>

#include "base/error.h"
#include "base/limits.h"
#include "base/text.h"
#include "kernels/mixture.h"
#include "kernels/regions.h"
#include "ops/separable_filter.h"
#include "transforms/common_params.h"

namespace augscope {
namespace {

using ForegroundMode = SampledRegionPartition::ForegroundMode;

constexpr std::array<std::string_view, 3> kSegUnitNames{"whole", "label", "component"};

/// Returns the partition of `context.sample`, from or into its `partition_cache`. In ForegroundMode::Component, the
/// foreground is one region, and `component_ids` subdivides it.
RegionPartition compute_cached_partition(const SampledRegionPartition& sampled_partition, ApplyContext& context,
                                         const ChannelBuffer& input) {
  Sample& sample = context.sample;
  const Device& device = context.device;
  const ForegroundMode foreground_mode = sampled_partition.foreground_mode;
  const int background_class_count = sampled_partition.background_class_count;
  const std::pair cache_key{static_cast<int>(foreground_mode), background_class_count};
  if (const auto iterator = sample.partition_cache.find(cache_key); iterator != sample.partition_cache.end())
    return iterator->second;

  std::vector<int> background_ids(background_class_count);
  std::iota(background_ids.begin(), background_ids.end(), -background_class_count);
  const auto get_region_id = [foreground_mode](int label) {
    return std::clamp(label, 0, foreground_mode == ForegroundMode::Label ? limits::kMaxLabel : 1);
  };
  RegionPartition region_partition{
      partition_by_label(device, sample.shape, sample.labels, get_region_id, std::move(background_ids)),
      background_class_count + 1};
  if (background_class_count > 0) {
    const Partition background_region = partition_by_label(
        device, sample.shape, sample.labels, [](int label) { return label > 0 ? std::nullopt : std::optional(0); });
    const Partition background_partition =
        MixtureSplit{.background_class_count = background_class_count, .rng_key = sampled_partition.fit_rng_key}
            .split_regions(device, input, background_region);
    context.run_kernel(kernels::OverlayRegions{background_partition.index_map.get(),
                                               region_partition.regions.index_map.get(), sample.shape.get_voxel_count(),
                                               region_partition.regions.index_map.get()});
  }
  if (foreground_mode == ForegroundMode::Component) {
    region_partition.component_ids = device.allocate<int>(sample.shape.size());
    region_partition.component_count = device.allocate<int>(1);
    context.run_kernel(kernels::LabelConnectedComponents{
        sample.labels.voxels.get(), sample.shape, region_partition.component_ids.get(),
        region_partition.component_count.get(), device.allocate<int>(sample.shape.size()).get(),
        device.allocate<int>(sample.shape.size() / sample.shape.w).get()});
  }
  return sample.partition_cache[cache_key] = region_partition;
}

/// Returns a partition with the background regions of `region_partition`, the foreground IDs 1 to
/// `foreground_region_count`, and an uninitialized `index_map`.
Partition allocate_foreground_split(const ApplyContext& context, const RegionPartition& region_partition,
                                    int foreground_region_count) {
  Partition regions = Partition::allocate(context.device, context.sample.shape,
                                          region_partition.background_region_count + foreground_region_count);
  std::iota(regions.region_ids.begin(), regions.region_ids.end(), region_partition.regions.region_ids.front());
  return regions;
}

/// Returns the regions of a mask and whether each is selected. The components of the foreground form two regions,
/// unselected and selected, so their count is unlimited and is never downloaded.
std::pair<RegionPartition, std::vector<float>> select_regions(const SampledRegionPartition& sampled_partition,
                                                              ApplyContext& context, const ChannelBuffer& input) {
  RegionPartition region_partition = compute_cached_partition(sampled_partition, context, input);
  std::vector<float> region_weights;
  for (const int region_id : region_partition.regions.region_ids)
    region_weights.push_back(sampled_partition.sample_region_weight(region_id));
  if (region_partition.component_ids) {
    Partition regions = allocate_foreground_split(context, region_partition, 2);
    context.run_kernel(
        kernels::SplitBySelection{region_partition.regions.index_map.get(), region_partition.component_ids.get(),
                                  context.sample.shape.get_voxel_count(), sampled_partition.selection_rng_key,
                                  sampled_partition.selection_probability, regions.index_map.get()});
    region_partition.regions = std::move(regions);
    region_weights.resize(region_partition.background_region_count);
    region_weights.insert(region_weights.end(), {0, 1});
  }
  return {region_partition, region_weights};
}

}  // namespace

RegionPartition SampledRegionPartition::compute_partition(ApplyContext& context, const ChannelBuffer& input) const {
  RegionPartition region_partition = compute_cached_partition(*this, context, input);
  if (!region_partition.component_ids) return region_partition;
  const int component_count = *context.device.to_host(region_partition.component_count, 1);
  if (const int max_count = limits::kMaxLabel - region_partition.background_region_count; component_count > max_count) {
    throw InputError(fmt::format(
        R"(the labels have {} connected components, which exceeds the limit of {}; set seg_unit to "label")",
        component_count, max_count));
  }
  Partition regions = allocate_foreground_split(context, region_partition, component_count);
  context.run_kernel(kernels::SplitByComponent{region_partition.regions.index_map.get(),
                                               region_partition.component_ids.get(),
                                               context.sample.shape.get_voxel_count(), regions.index_map.get()});
  return {std::move(regions), region_partition.background_region_count};
}

float SampledRegionPartition::sample_region_weight(int region_id) const {
  return Random(selection_rng_key).derive_stream(region_id).sample_bernoulli(selection_probability) ? 1 : 0;
}

void SampledRegionPartition::append_to_json(Json& json) const {
  if (foreground_mode != ForegroundMode::Merged)
    json["units"] = kSegUnitNames.at(static_cast<std::size_t>(foreground_mode));
  if (background_class_count > 0) json["background_classes"] = background_class_count;
  if (foreground_mode != ForegroundMode::Merged || background_class_count > 0) json["unit_key"] = selection_rng_key;
  if (feather_sigma > 0) json["feather"] = feather_sigma;
}

RegionPartitionParams::RegionPartitionParams(Params& params, const char* default_seg_unit,
                                             double default_selection_probability) {
  const auto seg_unit = params.read_as<std::string>(
      "seg_unit", types::make_choice({kSegUnitNames.begin(), kSegUnitNames.end()}), default_seg_unit,
      "The partition of the labeled voxels. whole: one region. label: one region per label. component: one region per "
      "connected component.");
  base_partition_.foreground_mode =
      static_cast<ForegroundMode>(std::ranges::find(kSegUnitNames, seg_unit) - kSegUnitNames.begin());
  base_partition_.selection_probability = params.read_probability(
      "seg_unit_prob", default_selection_probability,
      "The probability of selecting each region. If no region is selected, all regions are used.");
  split_background_ = params.read_choice<bool>(
      "bg_split", {"none", "em"},
      "The partition of the background. none: one region. em: intensity classes of a Gaussian mixture.");
  background_class_count_range_ = params.read_range(
      "bg_em_clusters", types::make_interval(types::make_integer(1, kernels::SplitByMixture::kMaxClassCount)), {3, 10},
      "The range of the number of background classes when bg_split is em.");
  feather_sigma_range_ =
      params.read_range("seg_feather", types::make_number_or_interval(types::make_number(0, kMaxBlurSigma)), 0,
                        "The sigma of the Gaussian blur applied to the region mask, in voxels.");
}

SampledRegionPartition RegionPartitionParams::sample_parameters(const SamplingContext& sampling_context,
                                                                int channel_list_index) const {
  SampledRegionPartition sampled_partition = base_partition_;
  // Transforms with equal settings share one cached partition, so the partition parameters must not depend on the
  // transform order.
  Random partition_rng = sampling_context.cross_transform_rng.derive_stream("units");
  sampled_partition.fit_rng_key = partition_rng.sample_key();
  sampled_partition.background_class_count =
      split_background_ ? partition_rng.sample_integer(background_class_count_range_) : 0;
  sampled_partition.selection_rng_key =
      sampling_context.sample_rng.derive_stream("units").derive_stream(channel_list_index).sample_key();
  sampled_partition.feather_sigma = sampling_context.batch_rng.derive_stream("feather")
                                        .derive_stream(channel_list_index)
                                        .sample_uniform(feather_sigma_range_);
  return sampled_partition;
}

std::optional<ChannelBuffer> SampledRegionMask::compute_mask(ApplyContext& context, const ChannelBuffer& input) const {
  const Sample& sample = context.sample;
  const bool is_binary_partition =
      partition.foreground_mode == ForegroundMode::Merged && partition.background_class_count == 0;
  if (!sample.labels || (!is_foreground_selected && !is_background_selected) ||
      (is_binary_partition && is_foreground_selected && is_background_selected) ||
      (ignore_labels && is_background_selected))
    return std::nullopt;

  auto [region_partition, region_weights] = select_regions(partition, context, input);
  const int region_count = region_partition.regions.size();
  for (int region_index = 0; region_index < region_count; ++region_index) {
    const bool is_selected = region_index < region_partition.background_region_count
                                 ? is_background_selected
                                 : is_foreground_selected && !ignore_labels;
    if (!is_selected || is_binary_partition) region_weights[region_index] = is_selected ? 1 : 0;
  }
  const Buffer<float> weight_table = context.device.upload(region_weights);
  if (!is_binary_partition) {
    const auto voxel_counts = context.device.allocate<int>(region_count);
    context.run_kernel(kernels::CountRegions{region_partition.regions.index_map.get(), sample.shape.get_voxel_count(),
                                             region_count, voxel_counts.get()});
    if (is_background_selected)
      context.run_kernel(kernels::EnsureRegionSelected{voxel_counts.get(), 0, region_partition.background_region_count,
                                                       weight_table.get()});
    if (is_foreground_selected)
      context.run_kernel(kernels::EnsureRegionSelected{voxel_counts.get(), region_partition.background_region_count,
                                                       region_count, weight_table.get()});
  }
  const ChannelBuffer binary_mask = ChannelBuffer::allocate(context.device, sample.shape);
  context.run_kernel(kernels::ApplyLookupTable<float>{region_partition.regions.index_map.get(),
                                                      sample.shape.get_voxel_count(), 0, weight_table.get(),
                                                      binary_mask.voxels.get()});
  return apply_gaussian_blur(context.device, binary_mask, partition.feather_sigma);
}

void SampledRegionMask::append_to_json(Json& json) const {
  if (!is_foreground_selected && !is_background_selected) return;
  json["region"] = is_foreground_selected && is_background_selected ? "both" : is_foreground_selected ? "in" : "out";
  if (ignore_labels) json["labels_dropped"] = true;
  partition.append_to_json(json);
}

RegionMaskParams::RegionMaskParams(Params& params, bool has_mix_in_out)
    : foreground_probability_(
          params.read_probability("in_seg", 0.0,
                                  "The probability of selecting the labeled voxels. If neither they nor the background "
                                  "are selected, the entire patch is transformed.")),
      background_probability_(
          params.read_probability("out_seg", 0.0, "The probability of selecting the background voxels.")),
      mix_in_out_(has_mix_in_out &&
                  params.read_bool(
                      "mix_in_out", false,
                      "Earlier dialect only: with probability 0.5, treat all voxels of the sample as background.")),
      sample_per_batch_(!params.get_context().uses_later_dialect),
      partition_params_(params, "whole", 0.5) {
  if (mix_in_out_ && (params.has_value("seg_unit") || params.has_value("bg_split"))) {
    params.report_error(
        "mix_in_out",
        "belongs to the earlier dialect and cannot be combined with seg_unit or bg_split; remove mix_in_out");
  }
}

SampledRegionMask RegionMaskParams::sample_parameters(const SamplingContext& sampling_context,
                                                      int channel_list_index) const {
  if (!is_enabled()) return {};
  Random selection_rng = (sample_per_batch_ ? sampling_context.batch_rng : sampling_context.sample_rng)
                             .derive_stream("region")
                             .derive_stream(channel_list_index);
  SampledRegionMask region_mask{selection_rng.sample_bernoulli(foreground_probability_),
                                selection_rng.sample_bernoulli(background_probability_)};
  region_mask.ignore_labels =
      mix_in_out_ && region_mask.is_foreground_selected != region_mask.is_background_selected &&
      sampling_context.sample_rng.derive_stream("drop").derive_stream(channel_list_index).sample_bernoulli(0.5);
  region_mask.partition = partition_params_.sample_parameters(sampling_context, channel_list_index);
  return region_mask;
}

bool is_later_dialect_key(std::string_view key) {
  return key == "confine_prob" || key.starts_with("seg_unit") || key == "seg_feather" || key.starts_with("bg_split") ||
         key == "bg_em_clusters";
}

}  // namespace augscope
