#include "kernels/redistribute.h"

#include "base/limits.h"
#include "kernels/pointwise.h"
#include "kernels/regions.h"
#include "ops/separable_filter.h"
#include "transforms/common_params.h"
#include "transforms/intensity_wrapper.h"
#include "transforms/registry.h"

namespace augscope {
namespace {

using kernels::RegionMoments;

/// The sampled redistribution parameters for one channel. Each region's Gaussian amplitude and width are derived from
/// `rng_key` and the region ID.
struct SampledRedistribution {
  Section section;
  bool is_confined;
  int ring_width_voxels;
  float base_width;
  std::uint64_t rng_key;

  [[nodiscard]] Json to_json() const {
    return {{"confined", is_confined}, {"ring", ring_width_voxels}, {"base_width", base_width}, {"key", rng_key}};
  }

  /// Accumulates the intensity moments of the dilation ring around each region. Each bit of a BitMask represents one
  /// region, so one dilation processes 8 * sizeof(BitMask) regions.
  template <class BitMask>
  void accumulate_ring_moments(const ApplyContext& context, const ChannelBuffer& input, const Partition& regions,
                               RegionMoments* ring_moments) const {
    Buffer<BitMask> region_bits = context.device.allocate<BitMask>(input.shape.size());
    Buffer<BitMask> dilated_bits = context.device.allocate<BitMask>(input.shape.size());
    for (int first_region_index = 0; first_region_index < regions.size(); first_region_index += 8 * sizeof(BitMask)) {
      context.run_kernel(kernels::EncodeRegionBits<BitMask>{regions.index_map.get(), input.shape.get_voxel_count(),
                                                            first_region_index, region_bits.get()});
      if (section == Section::Gpu)
        context.run_kernel(
            kernels::DilateCube<BitMask>{region_bits.get(), dilated_bits.get(), input.shape, ring_width_voxels});
      for (int step_index = 0; section == Section::Cpu && step_index < ring_width_voxels; ++step_index) {
        if (step_index > 0) std::swap(region_bits, dilated_bits);
        context.run_kernel(kernels::DilateCross<BitMask>{region_bits.get(), dilated_bits.get(), input.shape});
      }
      context.run_kernel(kernels::ComputeRingMoments<BitMask>{input, regions.index_map.get(), dilated_bits.get(),
                                                              first_region_index, ring_moments + first_region_index});
    }
  }

  [[nodiscard]] Buffer<kernels::GaussianTerm> compute_gaussian_terms(const ApplyContext& context,
                                                                     const ChannelBuffer& input,
                                                                     const RegionPartition& partition,
                                                                     const SampledRegionPartition& sampled_partition,
                                                                     int* has_labeled_voxels) const {
    const Device& device = context.device;
    const int region_count = partition.regions.size();
    const auto region_moments = device.allocate<RegionMoments>(region_count);
    const auto ring_moments = device.allocate<RegionMoments>(region_count + 32);
    context.run_kernel(
        kernels::ComputeRegionMoments{input, partition.regions.index_map.get(), region_count, region_moments.get()});
    if (region_count <= 8) {
      accumulate_ring_moments<std::uint8_t>(context, input, partition.regions, ring_moments.get());
    } else {
      accumulate_ring_moments<std::uint32_t>(context, input, partition.regions, ring_moments.get());
    }
    std::vector<float> region_weights;
    std::vector<float> gaussian_amplitudes;
    std::vector<float> gaussian_widths;
    for (const int region_id : partition.regions.region_ids) {
      Random region_rng = Random(rng_key).derive_stream(region_id);
      region_weights.push_back(sampled_partition.sample_region_weight(region_id));
      gaussian_amplitudes.push_back(section == Section::Cpu && region_id == 0 ? 0 : region_rng.sample_uniform(-1, 1));
      gaussian_widths.push_back(region_rng.sample_uniform(0, base_width));
    }
    auto gaussian_terms = device.allocate<kernels::GaussianTerm>(region_count);
    context.run_kernel(kernels::ComputeGaussianTerms{
        region_count, partition.background_region_count, region_moments.get(), ring_moments.get(),
        device.upload(region_weights).get(), device.upload(gaussian_amplitudes).get(),
        device.upload(gaussian_widths).get(), section == Section::Cpu, gaussian_terms.get(), has_labeled_voxels});
    return gaussian_terms;
  }

  void apply(ApplyContext& context, const ChannelWrapper& wrapper, const RegionPartition& partition,
             const SampledRegionPartition& sampled_partition) const {
    const Device& device = context.device;
    const ChannelBuffer input = context.get_input_channel(wrapper.channel_index);
    const Partition& regions = partition.regions;
    const auto has_labeled_voxels = device.allocate<int>(1);
    const auto gaussian_terms =
        compute_gaussian_terms(context, input, partition, sampled_partition, has_labeled_voxels.get());
    const ChannelBuffer intensity_offset = context.allocate_channel();
    if (!is_confined) {
      context.run_kernel(
          kernels::SumAllGaussians{input, intensity_offset.as_output(), regions.size(), gaussian_terms.get(),
                                   device.allocate<float>(kernels::SumAllGaussians::kTablePointCount + 1).get()});
    } else if (sampled_partition.feather_sigma <= 0) {
      context.run_kernel(kernels::EvaluateRegionGaussian{input, intensity_offset.as_output(), regions.index_map.get(),
                                                         gaussian_terms.get()});
    } else {
      context.run_kernel(kernels::LinearMap{input, intensity_offset.as_output(), 0});
      for (int region_index = 0; region_index < regions.size(); ++region_index) {
        const ChannelBuffer binary_mask =
            fill_regions(device, input.shape, regions, [selected_id = regions.region_ids[region_index]](int region_id) {
              return region_id == selected_id ? 1.0F : 0.0F;
            });
        context.run_kernel(
            kernels::AddMaskedGaussian{input, intensity_offset.as_output(),
                                       apply_gaussian_blur(device, binary_mask, sampled_partition.feather_sigma).data(),
                                       gaussian_terms.get() + region_index});
      }
    }
    const ChannelBuffer output{input.shape, intensity_offset.voxels, device.allocate<kernels::Moments>(1)};
    context.run_kernel(kernels::RedistributeIntensities{input, wrapper.make_mixed_output(output, input),
                                                        intensity_offset, section == Section::Cpu});
    wrapper.commit_output(context, output, nullptr, section == Section::Gpu ? has_labeled_voxels.get() : nullptr);
  }
};

float read_confine_probability(Params& params) {
  const float confine_prob_value = params.read_probability(
      "confine_prob", 0.2,
      "The probability that each region's Gaussian intensity offset is applied only inside that region.");
  const float in_seg_value = params.read_probability("in_seg", 0.2, "The earlier dialect's name for confine_prob.");
  if (params.has_value("confine_prob") && params.has_value("in_seg"))
    params.report_error("in_seg", "is the earlier dialect's name for confine_prob; set only one of the two keys");
  return params.has_value("in_seg") ? in_seg_value : confine_prob_value;
}

Transform make_gpu_redistribute_transform(Params& params) {
  const float confine_probability = read_confine_probability(params);
  const Range base_width_range =
      params.read_range("std_noise_range", types::make_interval(types::make_number(0)), {0.1, 0.3},
                        "The range of the upper bound on the random component of each Gaussian's width.");
  const Range ring_width_range = params.read_range(
      "dilation_iterations_range", types::make_interval(types::make_integer(0, 64)), {1, 3},
      "The range of the thickness of the dilation ring that each region's intensities are compared with, in voxels.");
  const IntensityWrapper wrapper(params, {.has_mix = true, .retain_stats_default = true, .has_region_keys = false});
  const RegionPartitionParams partition_params(params, "label", 1.0);
  const auto sample_parameters = [=](const SamplingContext& sampling_context) {
    const SampledRegionPartition sampled_partition = partition_params.sample_parameters(sampling_context, 0);
    const std::vector<ChannelWrapper> wrappers = wrapper.sample_parameters(sampling_context);
    std::vector<SampledRedistribution> redistributions;
    Json trace_json = Json::object();
    for (const ChannelWrapper& channel_wrapper : wrappers) {
      Random sample_rng = sampling_context.sample_rng.derive_stream(redistributions.size());
      redistributions.push_back({Section::Gpu, sample_rng.sample_bernoulli(confine_probability),
                                 sample_rng.sample_integer(ring_width_range),
                                 sample_rng.sample_uniform(base_width_range), sample_rng.sample_key()});
      trace_json["channels"].push_back(channel_wrapper.to_json(redistributions.back().to_json()));
    }
    sampled_partition.append_to_json(trace_json);
    return SampledTransform{
        trace_json, [=](ApplyContext& context) {
          if (!context.sample.labels) context.record_missing_labels();
          for (std::size_t channel_list_index = 0; context.sample.labels && channel_list_index < wrappers.size();
               ++channel_list_index) {
            redistributions[channel_list_index].apply(
                context, wrappers[channel_list_index],
                sampled_partition.compute_partition(context, context.get_input_channel(wrappers[0].channel_index)),
                sampled_partition);
          }
        }};
  };
  return {sample_parameters, wrapper.get_channel_indices()};
}

Transform make_cpu_redistribute_transform(Params& params) {
  const float confine_probability = read_confine_probability(params);
  const ValueType label_type = types::make_integer(-1, limits::kMaxLabel);
  const Json classes_json = params.read_value(
      "classes", types::make_list(label_type | types::make_list(label_type)) | types::make_null(), nullptr,
      "Each entry, a label or a list of labels, defines one region. Null defines one region per label.");
  std::map<int, int> region_by_label;
  for (int class_index = 0; class_index < std::ssize(classes_json); ++class_index) {
    for (const Json& label_json : classes_json[class_index]) region_by_label[label_json.get<int>()] = class_index + 1;
  }
  const auto get_region_id = [region_by_label, use_all_labels = classes_json.is_null()](int label) {
    return label < -1 ? 0 : use_all_labels ? label : region_by_label.contains(label) ? region_by_label.at(label) : 0;
  };
  const IntensityWrapper wrapper(params, kFirstChannelOptions);
  const auto sample_parameters = [=](const SamplingContext& sampling_context) {
    Random value_rng = sampling_context.make_value_rng();
    const SampledRedistribution redistribution{Section::Cpu, value_rng.sample_bernoulli(confine_probability), 3, 0.2F,
                                               value_rng.sample_key()};
    const ChannelWrapper channel_wrapper = wrapper.sample_parameters(sampling_context)[0];
    return SampledTransform{
        {{"channels", Json::array({channel_wrapper.to_json(redistribution.to_json())})}}, [=](ApplyContext& context) {
          if (context.sample.labels) {
            redistribution.apply(
                context, channel_wrapper,
                {partition_by_label(context.device, context.sample.shape, context.sample.labels, get_region_id)}, {});
          } else {
            context.record_missing_labels();
          }
        }};
  };
  return {sample_parameters, wrapper.get_channel_indices()};
}

}  // namespace

TransformDescriptorList make_redistribute_descriptors() {
  const std::string summary = "Adds a random offset to the intensities near the mean of each labeled region.";
  return {{"RandomRedistributeSegGPU", Section::Gpu, Group::Ta, "redistribute_seg", "Redistribute", summary,
           make_gpu_redistribute_transform},
          {"RedistributeTransform", Section::Cpu, Group::Ta, "redistribute_seg", "Redistribute", summary,
           make_cpu_redistribute_transform}};
}

}  // namespace augscope
