// PALETTE: partitions the patch by intensity and position, applies a random linear remap to every region and to some
// labels, and z-scores the tissue. Reads and writes only channel 0.
#include "kernels/palette.h"

#include "base/limits.h"
#include "base/text.h"
#include "kernels/pointwise.h"
#include "kernels/select.h"
#include "ops/separable_filter.h"
#include "transforms/common_params.h"
#include "transforms/intensity_wrapper.h"
#include "transforms/partitioners.h"
#include "transforms/registry.h"

namespace augscope {
namespace {

using LinearRemap = kernels::RemapRegions::LinearParams;
using StatisticKind = kernels::DeviceScalar::Kind;

LinearRemap sample_linear_remap(Random& rng, Range slope_range, float blend_weight) {
  const float sign = rng.sample_bernoulli(0.5) ? -1 : 1;
  return {rng.sample_uniform(0, 1), sign * rng.sample_uniform(slope_range), blend_weight};
}

Range read_slope_range(Params& params) {
  return params.read_range(
      "alpha_magnitude_range", types::make_interval(types::make_number(0)), {0.5, 2.0},
      "The range of the absolute slope of each region's linear intensity map. The sign is random.");
}

float read_dark_threshold(Params& params) {
  return params.read_float(
      "dark_threshold", types::make_fraction(), 0.01,
      "The air threshold, as a fraction of the intensity range. Voxels at or below it are treated as air.");
}

std::vector<float> read_blur_sigmas(Params& params, const std::string& key, int min_sigma_count,
                                    std::string description) {
  const auto sigmas =
      params.read_as<std::vector<float>>(key, types::make_list(types::make_number(0, kMaxBlurSigma), min_sigma_count),
                                         {0.0, 0.0, 0.0, 0.3, 0.5, 0.8}, std::move(description));
  return sigmas.empty() ? std::vector{0.0F} : sigmas;
}

/// Parameters of the overlay, which applies a separate linear remap to randomly selected labels.
struct LabelOverlayParams {
  float remap_probability = 0;
  int min_voxel_count = 0;
  Json allowed_labels;
  Range slope_range;
  Range blend_weight_range{1, 1};

  void read_params(Params& params) {
    remap_probability = params.read_probability(
        "label_remap_prob", 0.5, "The probability of remapping the intensities of each label separately.");
    min_voxel_count =
        params.read_int("min_label_voxels", types::make_integer(0), 4, "The minimum voxel count of a remapped label.");
    allowed_labels = params.read_value("label_classes",
                                       types::make_list(types::make_integer(0, limits::kMaxLabel)) | types::make_null(),
                                       nullptr, "The labels that may be remapped. Null allows all labels.");
  }

  [[nodiscard]] LinearRemap sample_remap(int label, Random rng) const {
    const bool is_allowed =
        label > 0 && (allowed_labels.is_null() || std::ranges::count(allowed_labels, Json(label)) > 0);
    return is_allowed && rng.sample_bernoulli(remap_probability)
               ? sample_linear_remap(rng, slope_range, rng.sample_uniform(blend_weight_range))
               : LinearRemap{0, 0, 0};
  }
};

struct PaletteParams {
  float dark_threshold = 0;
  Range slope_range;
  std::vector<float> pre_blur_sigmas;
  std::vector<float> post_blur_sigmas;
  std::vector<Partitioner> partitioners;
  bool skip_all_if_first_skipped = false;  ///< If true, skipping the first partitioner skips all partitioners.
  LabelOverlayParams overlay;
};

struct SampledPalette {
  std::shared_ptr<const PaletteParams> palette_params;
  ChannelWrapper wrapper;
  std::vector<SampledPartitioner> partitioners;
  std::array<float, 2> blur_sigmas;
  std::uint64_t region_rng_key;
  std::uint64_t label_rng_key;

  /// Remaps `input` linearly per region. Returns `input` unchanged if every blend weight is 0.
  template <class RemapSampler>
  static ChannelBuffer remap_regions(const ApplyContext& context, const ChannelBuffer& input, const Partition& regions,
                                     float dark_threshold, int min_voxel_count, RemapSampler sample_remap) {
    std::vector<LinearRemap> remaps(regions.region_ids.size());
    std::ranges::transform(regions.region_ids, remaps.begin(), sample_remap);
    if (std::ranges::all_of(remaps, [](const LinearRemap& remap) { return remap.blend_weight == 0; })) return input;
    ChannelBuffer output = ChannelBuffer::allocate(context.device, input.shape);
    context.run_kernel(kernels::RemapRegions{input, output.as_output(), regions.index_map.get(), regions.size(),
                                             context.device.upload(remaps).get(), dark_threshold, min_voxel_count,
                                             context.device.allocate<kernels::RegionMoments>(regions.size()).get()});
    return output;
  }

  void apply(ApplyContext& context) const {
    const Device& device = context.device;
    const float dark_threshold = palette_params->dark_threshold;
    const ChannelBuffer raw_input = context.get_input_channel(0);
    const ChannelBuffer input = context.allocate_channel();
    context.run_kernel(kernels::NormalizeMinMax{raw_input,
                                                input.as_output(),
                                                {StatisticKind::Min, raw_input.moments.get()},
                                                {StatisticKind::Max, raw_input.moments.get()},
                                                1e-7F});
    const auto tissue_moments = device.allocate<kernels::Moments>(1);
    const auto measure_tissue_moments = [&](const ChannelBuffer& image) {
      context.run_kernel(kernels::SelectVoxels{
          image, {.moments = tissue_moments.get(), .skip_nan = true}, nullptr, input.data(), dark_threshold});
    };
    measure_tissue_moments(input);

    Partition regions;
    for (const SampledPartitioner& partitioner : partitioners)
      partitioner.apply({device, input, dark_threshold, tissue_moments.get()}, regions);
    ChannelBuffer output = remap_regions(context, input, regions, dark_threshold, 0, [&](int region_id) {
      Random rng = Random(region_rng_key).derive_stream(region_id);
      return sample_linear_remap(rng, palette_params->slope_range, 1);
    });
    output = apply_gaussian_blur(device, output, blur_sigmas[0]);
    if (const LabelOverlayParams& overlay = palette_params->overlay;
        context.sample.labels && overlay.remap_probability > 0) {
      output = remap_regions(
          context, output, partition_by_label(device, input.shape, context.sample.labels), -1, overlay.min_voxel_count,
          [&](int label) { return overlay.sample_remap(label, Random(label_rng_key).derive_stream(label)); });
    }
    output = apply_gaussian_blur(device, output, blur_sigmas[1]);
    if (wrapper.mix_weight) context.run_kernel(kernels::Identity{output, wrapper.make_mixed_output(output, input)});

    measure_tissue_moments(output);
    output.moments = device.allocate<kernels::Moments>(1);
    context.run_kernel(
        kernels::StandardizeForeground{output, output.as_output(), tissue_moments.get(), input.data(), dark_threshold});
    wrapper.commit_output(context, output);
  }
};

Transform build_palette_transform(Params& params, PaletteParams palette_params) {
  double max_region_count = 1;
  for (const Partitioner& partitioner : palette_params.partitioners)
    max_region_count *= partitioner.max_subregion_count;
  if (max_region_count > limits::kMaxRegions)
    params.report_error(
        "", fmt::format("can produce up to {:g} regions, but the limit is {}; reduce the cluster or cell counts",
                        max_region_count, limits::kMaxRegions));
  const IntensityWrapper wrapper(params, {.channel_selection = IntensityWrapperOptions::ChannelSelection::FirstOnly,
                                          .has_mix = true,
                                          .has_mix_in_out = false,
                                          .rescale_for_regions = true});
  const auto sample_parameters = [wrapper, shared_palette_params = std::make_shared<const PaletteParams>(
                                               std::move(palette_params))](const SamplingContext& sampling_context) {
    Random batch_rng = sampling_context.batch_rng.derive_stream("blur");
    Random sample_rng = sampling_context.sample_rng.derive_stream("contrast");
    SampledPalette sampled_palette{shared_palette_params,
                                   wrapper.sample_parameters(sampling_context)[0],
                                   {},
                                   {batch_rng.sample_element(shared_palette_params->pre_blur_sigmas),
                                    batch_rng.sample_element(shared_palette_params->post_blur_sigmas)},
                                   sample_rng.sample_key(),
                                   sample_rng.sample_key()};
    Json trace_json{{"blur", sampled_palette.blur_sigmas},
                    {"region_key", sampled_palette.region_rng_key},
                    {"label_key", sampled_palette.label_rng_key}};
    for (const Partitioner& partitioner : shared_palette_params->partitioners) {
      Random rng = sampling_context.sample_rng.derive_stream(sampled_palette.partitioners.size());
      trace_json["partitions"].push_back(
          sampled_palette.partitioners.emplace_back(partitioner.sample_parameters(rng)).parameters);
      if (shared_palette_params->skip_all_if_first_skipped && sampled_palette.partitioners[0].is_skipped) break;
    }
    trace_json["channels"].push_back(sampled_palette.wrapper.to_json());
    return SampledTransform{trace_json, [sampled_palette](ApplyContext& context) { sampled_palette.apply(context); }};
  };
  return {sample_parameters, wrapper.get_channel_indices()};
}

Transform make_basic_palette_transform(Params& params) {
  PaletteParams palette_params{
      read_dark_threshold(params), read_slope_range(params),
      read_blur_sigmas(params, "blur_sigmas", 1,
                       "The sigmas to sample from for each of the two Gaussian blurs, in voxels.")};
  palette_params.post_blur_sigmas = palette_params.pre_blur_sigmas;
  palette_params.partitioners = {
      make_k_means_partitioner(params, "skip_parcellation_prob", palette_params.dark_threshold),
      make_voronoi_partitioner(params, "skip_sub_parc_prob")};
  palette_params.skip_all_if_first_skipped = true;
  palette_params.overlay.read_params(params);
  palette_params.overlay.slope_range = palette_params.slope_range;
  return build_palette_transform(params, std::move(palette_params));
}

Transform make_composed_palette_transform(Params& params) {
  PaletteParams palette_params{
      read_dark_threshold(params), read_slope_range(params),
      read_blur_sigmas(params, "blur_sigmas_pre", 0,
                       "The sigmas to sample from for the Gaussian blur before the overlay, in voxels."),
      read_blur_sigmas(params, "blur_sigmas_post", 0,
                       "The sigmas to sample from for the Gaussian blur after the overlay, in voxels.")};
  const auto make_partitioner_reader = [&](auto factory) {
    return [&palette_params, factory](Params& nested_params) {
      Partitioner partitioner = factory(nested_params);
      if (nested_params.has_block()) palette_params.partitioners.push_back(std::move(partitioner));
    };
  };
  params.read_variants(
      "initial_partitioner", "The partitioner that first divides the patch into regions. Null selects kmeans1d.",
      {{"kmeans1d", make_partitioner_reader([](Params& nested_params) {
          return make_k_means_partitioner(nested_params, "skip_prob", read_dark_threshold(nested_params));
        })},
       {"em_gmm",
        make_partitioner_reader([](Params& nested_params) { return make_mixture_partitioner(nested_params, true); })}},
      false, {{"voronoi", "refinement_partitioners"}, {"identity", "refinement_partitioners"}});
  params.read_variants("refinement_partitioners",
                       "The partitioners that subdivide the regions, in order. Null selects one voronoi partitioner.",
                       {{"voronoi", make_partitioner_reader([](Params& nested_params) {
                           return make_voronoi_partitioner(nested_params, "skip_prob");
                         })},
                        {"em_gmm", make_partitioner_reader([](Params& nested_params) {
                           return make_mixture_partitioner(nested_params, false);
                         })},
                        {"identity", [](Params& /*nested_params*/) {}}},
                       true, {{"kmeans1d", "initial_partitioner"}});
  params.read_object(
      "overlay", "Remaps the intensities of randomly selected labels. Null enables the overlay with its defaults.",
      [&](Params& nested_params) {
        if (!nested_params.read_bool("enabled", true, "Apply the overlay.")) {
          nested_params.ignore_unknown_keys();
          return;
        }
        palette_params.overlay.read_params(nested_params);
        palette_params.overlay.blend_weight_range =
            nested_params.read_range("blend_strength", types::make_number_or_interval(types::make_fraction()), 1,
                                     "The blend weight of a label's remapped intensities.");
        palette_params.overlay.slope_range = read_slope_range(nested_params);
      });
  return build_palette_transform(params, std::move(palette_params));
}

}  // namespace

TransformDescriptorList make_palette_descriptors() {
  return {
      {"RandomPaletteGPU",
       Section::Gpu,
       Group::Ta,
       "palette",
       "PALETTE",
       "Applies a random linear intensity map to random regions of the patch and to some labels. Air voxels are set to "
       "0, the mean of the tissue.",
       make_basic_palette_transform,
       {.default_keepdim = false}},
      {"PaletteSynthesisGPU",
       Section::Gpu,
       Group::Ta,
       "palette_composed",
       "PALETTE, composed",
       "PALETTE with configurable partitioners.",
       make_composed_palette_transform,
       {.default_keepdim = false}},
  };
}

}  // namespace augscope
