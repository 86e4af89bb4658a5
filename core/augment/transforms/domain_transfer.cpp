// Domain transfer: maps each class's intensities to another contrast through a curve from a bank.
#include <cstdlib>
#include <numeric>

#include "base/error.h"
#include "base/text.h"
#include "kernels/field.h"
#include "kernels/pointwise.h"
#include "kernels/synthesis.h"
#include "ops/fields.h"
#include "ops/separable_filter.h"
#include "ops/statistics.h"
#include "transforms/bank.h"
#include "transforms/common_params.h"
#include "transforms/intensity_wrapper.h"
#include "transforms/registry.h"

namespace augscope {
namespace {

/// The bank curves selected by the config keys source_label, targets, include_self and any_source.
struct CandidateCurves {
  int class_count = 0;
  int point_count = 0;
  std::vector<std::string> curve_names;
  std::vector<std::vector<float>> curves;
};

std::optional<Bank> read_bank(Params& params) {
  const Json bank_path_json =
      params.read_value("bank_path", types::make_string() | types::make_null(), nullptr,
                        "The path of the bank file, relative to the working directory or, if not found there, to the "
                        "config's directory. Null uses the environment variable SMAUGLAB_DOMAIN_BANK.");
  const char* environment_value = std::getenv("SMAUGLAB_DOMAIN_BANK");
  Path bank_path = bank_path_json.is_string() ? bank_path_json.get<std::string>() : "";
  if (bank_path.empty() && environment_value != nullptr) bank_path = environment_value;
  if (!params.has_block()) return std::nullopt;
  try {
    if (bank_path.empty())
      throw InputError("neither bank_path nor SMAUGLAB_DOMAIN_BANK is set. Create a bank with `augscope bank`");
    std::error_code error_code;
    Bank bank = Bank::load(exists(bank_path, error_code) ? bank_path : params.get_context().base_directory / bank_path);
    params.get_context().bank_digest = bank.digest;
    return bank;
  } catch (const Error& error) {
    params.report_error("bank_path", fmt::format("must be the path of a valid bank: {}", error.what()));
    return std::nullopt;
  }
}

CandidateCurves read_candidate_curves(Params& params) {
  std::optional<Bank> bank = read_bank(params);
  const Json source_label_json = params.read_value("source_label", types::make_string() | types::make_null(), nullptr,
                                                   "The name of the input's domain in the bank.");
  const Json requested_targets =
      params.read_value("targets", types::make_list(types::make_string()) | types::make_null(), nullptr,
                        "The target domains. Null selects all domains.");
  const bool include_self =
      params.read_bool("include_self", true, "Allow a target domain that equals the source domain.");
  const bool any_source =
      params.read_bool("any_source", false, "Use the curves of every source domain, regardless of source_label.");
  if (!bank) return {};

  const auto is_known_domain = [&](const Json& domain_name) {
    return domain_name.is_string() && std::ranges::count(bank->domain_names, domain_name.get<std::string>()) > 0;
  };
  if (!any_source && !is_known_domain(source_label_json)) {
    params.report_error("source_label",
                        fmt::format("must be one of the bank's domains ({}) unless any_source is true, got {}",
                                    join(bank->domain_names), source_label_json.dump()));
    return {};
  }
  for (const Json& target_json : requested_targets) {
    if (!is_known_domain(target_json))
      params.report_warning(
          "targets", fmt::format("contains {}, which is not a domain of the bank and is ignored", target_json.dump()));
  }
  CandidateCurves candidate_curves{bank->class_count, bank->point_count};
  for (const std::string& source_domain :
       any_source ? bank->domain_names : std::vector{source_label_json.get<std::string>()}) {
    for (const std::string& target_domain : bank->domain_names) {
      if ((!requested_targets.is_null() && std::ranges::count(requested_targets, Json(target_domain)) == 0) ||
          (source_domain == target_domain && !include_self))
        continue;
      if (const auto iterator = bank->curves.find({source_domain, target_domain}); iterator != bank->curves.end()) {
        candidate_curves.curve_names.push_back(fmt::format("{}__{}", source_domain, target_domain));
        candidate_curves.curves.push_back(iterator->second);
      } else if (!any_source) {
        params.report_error("source_label", fmt::format("has no curves to the target domain {} in the bank",
                                                        quote_text(target_domain)));
      }
    }
  }
  if (candidate_curves.curves.empty())
    params.report_error("targets", "selects no curves of the bank; check source_label, targets and include_self");
  return candidate_curves;
}

/// The sampled domain transfer parameters for one channel.
struct SampledDomainTransfer {
  /// One or two curve sets, each with one curve per class followed by the identity curve.
  std::vector<std::vector<float>> curve_sets;
  float field_offset = 0;
  std::uint64_t field_rng_key = 0;
  float bias_strength = 0;
  std::uint64_t bias_rng_key = 0;
};

class DomainTransfer {
 public:
  explicit DomainTransfer(Params& params)
      : candidate_curves_(read_candidate_curves(params)),
        boundary_sigma_(params.read_float("sigma", types::make_number(0, kMaxBlurSigma), 2.0,
                                          "The sigma of the Gaussian blur at class boundaries, in voxels.")),
        rescale_mode_(params.read_choice<RescaleMode>(
            "zscore_io", {"auto", "always", "never"},
            "Whether to treat the input as z-scored, so that it is rescaled between two percentiles (see pct) and "
            "back. auto: only if it has values outside [0, 1].")),
        tail_fraction_(params.read_float("pct", types::make_number(0, 49.999), 1.0,
                                         "The rescaling uses the percentiles pct and 100 - pct, in percent.") /
                       100.0),
        blend_target_count_(params.read_int("blend_targets", types::make_integer(-types::kMaxInteger), 1,
                                            "The number of target domains to blend. 0 blends all of them.")),
        dirichlet_concentration_(
            params.read_float("blend_concentration", types::make_number(1e-6, 1e6), 1.0,
                              "The concentration of the Dirichlet distribution of the blend weights.")),
        class_mix_probability_(params.read_probability(
            "p_class_mix", 0.0, "The probability of sampling the target domains independently for each class.")),
        spatial_mix_probability_(params.read_probability(
            "p_spatial_mix", 0.0, "The probability of blending two transfers with a smooth spatial field.")),
        field_scale_(params.read_float(
            "spatial_mix_scale", types::make_positive_number(1), 0.03,
            "The resolution of the spatial blending field, in grid points per voxel along each axis.")),
        field_gain_(
            params.read_float("spatial_mix_gain", types::make_number(), 3.0,
                              "The gain of the spatial blending field. Higher values give sharper transitions.")),
        max_bias_strength_(params.read_float(
            "bias_field_std", types::make_number(0), 0.0,
            "The maximum bias field strength. The strength is sampled uniformly from [0, bias_field_std].")),
        bias_scale_(params.read_float("bias_scale", types::make_positive_number(1), 0.03,
                                      "The resolution of the bias field, in grid points per voxel along each axis.")),
        wrapper_(params, {.channel_selection = IntensityWrapperOptions::ChannelSelection::ListOrNull,
                          .has_mix = true,
                          .has_mix_in_out = false}) {}

  [[nodiscard]] const IntensityWrapper& get_wrapper() const { return wrapper_; }
  [[nodiscard]] int get_class_count() const { return candidate_curves_.class_count; }

  [[nodiscard]] SampledDomainTransfer sample_parameters(Random rng, Json& trace_json) const {
    SampledDomainTransfer sampled_transfer;
    const int curve_set_count = rng.sample_bernoulli(spatial_mix_probability_) ? 2 : 1;
    for (int set_index = 0; set_index < curve_set_count; ++set_index)
      sampled_transfer.curve_sets.push_back(sample_curves(rng, trace_json["targets"].emplace_back()));
    sampled_transfer.field_offset = rng.sample_uniform(-2, 2);
    sampled_transfer.field_rng_key = rng.sample_key();
    sampled_transfer.bias_strength = rng.sample_uniform(0, max_bias_strength_);
    sampled_transfer.bias_rng_key = rng.sample_key();
    if (curve_set_count > 1)
      trace_json.update({{"shift", sampled_transfer.field_offset}, {"field_key", sampled_transfer.field_rng_key}});
    if (max_bias_strength_ > 0)
      trace_json.update({{"bias", sampled_transfer.bias_strength}, {"bias_key", sampled_transfer.bias_rng_key}});
    return sampled_transfer;
  }

  void apply(ApplyContext& context, ChannelWrapper wrapper, const SampledDomainTransfer& sampled_transfer) const {
    const Device& device = context.device;
    const ChannelBuffer raw_input = context.get_input_channel(wrapper.channel_index);
    const Buffer<int> is_z_scored = device.upload<int>({0});
    const Buffer<float> intensity_bounds =
        rescale_mode_ == RescaleMode::Never
            ? device.upload<float>({0, 1})
            : compute_quantiles(device, raw_input, {tail_fraction_, 1 - tail_fraction_});
    if (rescale_mode_ != RescaleMode::Never)
      context.run_kernel(kernels::SelectTransferRange{raw_input.moments.get(), rescale_mode_ == RescaleMode::Always,
                                                      intensity_bounds.get(), is_z_scored.get()});
    const ChannelBuffer input = ChannelBuffer::allocate(device, raw_input.shape);
    context.run_kernel(kernels::NormalizeMinMax{raw_input, input.as_output(), intensity_bounds.get(),
                                                intensity_bounds.get() + 1, 0, 1e-6F});

    const ChannelBuffer output = context.allocate_channel();
    accumulate_class_curves(context, input, sampled_transfer, output);
    const KernelOutput final_output = wrapper.make_mixed_output(output, input);
    context.run_kernel(kernels::LinearMap{
        .input = output,
        .output = sampled_transfer.bias_strength > 0 ? KernelOutput{final_output.data} : final_output,
        .lower_bound = 0.0,
        .upper_bound = 1.0});
    if (sampled_transfer.bias_strength > 0)
      context.run_kernel(kernels::ApplyBiasField{
          output, final_output,
          generate_smooth_noise(device, raw_input.shape, bias_scale_, sampled_transfer.bias_rng_key).data(),
          sampled_transfer.bias_strength, 0, 1});
    wrapper.restore_mode = RestoreMode::MeanAndStddev;
    wrapper.mix_weight.reset();
    wrapper.commit_output(context, output, is_z_scored.get());
  }

 private:
  enum class RescaleMode : std::uint8_t { Auto, Always, Never };

  /// Returns pairs of a distinct candidate index and its Dirichlet-distributed weight.
  [[nodiscard]] std::vector<std::pair<int, double>> sample_blend_weights(Random& rng) const {
    std::vector<int> candidate_indices(candidate_curves_.curves.size());
    std::iota(candidate_indices.begin(), candidate_indices.end(), 0);
    rng.shuffle(candidate_indices);
    if (blend_target_count_ > 0 && blend_target_count_ < std::ssize(candidate_indices))
      candidate_indices.resize(blend_target_count_);
    std::vector<std::pair<int, double>> blend_weights;
    blend_weights.reserve(candidate_indices.size());
    for (const int candidate_index : candidate_indices)
      blend_weights.emplace_back(candidate_index, rng.sample_log_gamma(dirichlet_concentration_));
    const double max_log_weight = std::ranges::max(blend_weights, {}, &std::pair<int, double>::second).second;
    double weight_sum = 0;
    for (auto& [candidate_index, weight] : blend_weights) weight_sum += weight = std::exp(weight - max_log_weight);
    for (auto& [candidate_index, weight] : blend_weights) weight /= weight_sum;
    return blend_weights;
  }

  [[nodiscard]] std::vector<float> sample_curves(Random& rng, Json& trace_json) const {
    const std::size_t point_count = candidate_curves_.point_count;
    std::vector<float> curves((get_class_count() + 1) * point_count + 1);
    const bool is_per_class = rng.sample_bernoulli(class_mix_probability_);
    std::vector<std::pair<int, double>> blend_weights;
    for (int class_index = 0; class_index < get_class_count(); ++class_index) {
      if (class_index == 0 || is_per_class) {
        blend_weights = sample_blend_weights(rng);
        Json& weights_json = trace_json.emplace_back();
        for (const auto& [candidate_index, weight] : blend_weights)
          weights_json[candidate_curves_.curve_names[candidate_index]] = static_cast<float>(weight);
      }
      for (const auto& [candidate_index, weight] : blend_weights) {
        for (std::size_t j = class_index * point_count; j < (class_index + 1) * point_count; ++j)
          curves[j] += static_cast<float>(weight) * candidate_curves_.curves[candidate_index][j];
      }
    }
    for (std::size_t j = 0; j < point_count; ++j)
      curves[get_class_count() * point_count + j] = static_cast<float>(j) / static_cast<float>(point_count - 1);
    return curves;
  }

  void accumulate_class_curves(const ApplyContext& context, const ChannelBuffer& input,
                               const SampledDomainTransfer& sampled_transfer, const ChannelBuffer& output) const {
    const Device& device = context.device;
    const Labels& labels = context.sample.labels;
    const auto get_label_class = [this](int label) { return std::clamp(label, 0, get_class_count()); };
    const Partition regions = partition_by_label(device, input.shape, labels, get_label_class);
    const Buffer<float> first_curve_set = device.upload(sampled_transfer.curve_sets.front());
    const Buffer<float> second_curve_set = device.upload(sampled_transfer.curve_sets.back());
    const ChannelBuffer blend_field =
        sampled_transfer.curve_sets.size() > 1
            ? generate_smooth_noise(device, input.shape, field_scale_, sampled_transfer.field_rng_key)
            : ChannelBuffer{};
    context.run_kernel(kernels::LinearMap{input, {output.voxels.get()}, 0});
    for (const int class_id : regions.region_ids) {
      if (std::ranges::count(labels.values, class_id, get_label_class) == 0) continue;
      const ChannelBuffer class_weights =
          apply_gaussian_blur(device,
                              fill_regions(device, input.shape, regions,
                                           [class_id](int region_id) { return region_id == class_id ? 1.0F : 0.0F; }),
                              boundary_sigma_);
      const std::ptrdiff_t curve_offset = std::ptrdiff_t{class_id} * candidate_curves_.point_count;
      context.run_kernel(
          kernels::AddWeightedCurve{input,
                                    output.voxels.get(),
                                    class_weights.data(),
                                    candidate_curves_.point_count,
                                    {first_curve_set.get() + curve_offset, second_curve_set.get() + curve_offset},
                                    blend_field.data(),
                                    field_gain_,
                                    sampled_transfer.field_offset});
    }
  }

  CandidateCurves candidate_curves_;
  float boundary_sigma_;
  RescaleMode rescale_mode_;
  double tail_fraction_;
  int blend_target_count_;
  float dirichlet_concentration_;
  float class_mix_probability_;
  float spatial_mix_probability_;
  float field_scale_;
  float field_gain_;
  float max_bias_strength_;
  float bias_scale_;
  IntensityWrapper wrapper_;
};

Transform make_domain_transfer_transform(Params& params) {
  const auto domain_transfer = std::make_shared<const DomainTransfer>(params);
  const auto sample_parameters = [domain_transfer](const SamplingContext& sampling_context) {
    std::vector<std::pair<ChannelWrapper, SampledDomainTransfer>> sampled_transfers;
    Json channels_json = Json::array();
    for (const ChannelWrapper& wrapper : domain_transfer->get_wrapper().sample_parameters(sampling_context)) {
      Json trace_json;
      sampled_transfers.emplace_back(
          wrapper, domain_transfer->sample_parameters(
                       sampling_context.sample_rng.derive_stream(sampled_transfers.size()), trace_json));
      channels_json.push_back(wrapper.to_json(trace_json));
    }
    return SampledTransform{{{"channels", channels_json}}, [=](ApplyContext& context) {
                              if (!context.sample.labels) {
                                context.record_missing_labels();
                                return;
                              }
                              for (const auto& [wrapper, sampled_transfer] : sampled_transfers)
                                domain_transfer->apply(context, wrapper, sampled_transfer);
                            }};
  };
  Transform transform{sample_parameters, domain_transfer->get_wrapper().get_channel_indices()};
  transform.max_label = domain_transfer->get_class_count() - 1;
  return transform;
}

}  // namespace

TransformDescriptorList make_domain_transfer_descriptors() {
  return {
      {"RandomDomainTransferGPU",
       Section::Gpu,
       Group::Ta,
       "domain_transfer",
       "Domain transfer",
       "Maps each label's intensities to another contrast with the transfer curves of a bank. Label c uses curve c.",
       make_domain_transfer_transform,
       {.default_probability = 0.2}}};
}

}  // namespace augscope
