#include "transforms/synthseg_classes.h"

#include "base/error.h"
#include "base/text.h"

namespace augscope {
namespace {

ValueType make_label_list_type() {
  return types::make_list(types::make_integer(0, limits::kMaxLabel), 1) | types::make_null();
}

ValueType make_prior_type() {
  return types::make_number() | types::make_fixed_list(types::make_number(), 2) |
         types::make_fixed_list(types::make_list(types::make_number(), 1), 2) | types::make_null();
}

bool is_per_class_prior(const Json& prior) { return prior.is_array() && prior[0].is_array(); }

}  // namespace

Json SampledClasses::to_json() const {
  Json json{{"class_key", class_rng_key}};
  if (label_completion)
    json.update({{"background_classes", label_completion->background_class_count}, {"merge_key", merge_rng_key}});
  if (background_mode != BackgroundMode::FromPrior)
    json["background"] = background_mode == BackgroundMode::Zero ? "black" : "dim";
  return json;
}

SynthSegClasses::SynthSegClasses(Params& params)
    : generation_labels_(
          params.read_int_list("generation_labels", make_label_list_type(), nullptr,
                               "The labels to synthesize. Null synthesizes every label; entry c of generation_classes, "
                               "or else column c of a prior, then belongs to label c.")),
      generation_classes_(params.read_int_list(
          "generation_classes", make_label_list_type(), nullptr,
          "The class index of each entry of generation_labels. Labels of the same class share a Gaussian.")),
      use_normal_prior_(params.read_choice<bool>(
          "prior_distributions", {"uniform", "normal"},
          "The distribution from which each class's mean and standard deviation are sampled.")),
      prior_means_(params.read_value("prior_means", make_prior_type(), nullptr,
                                     "The prior of the class means: a spread about 125, the distribution's two "
                                     "parameters, or two rows with one column per class.")),
      prior_stddevs_(params.read_value("prior_stds", make_prior_type(), nullptr,
                                       "The prior of the class standard deviations, in the format of prior_means. A "
                                       "single number is a spread about 15.")),
      use_label_completion_(params.read_bool(
          "em_label_completion", false,
          "Split each label into clusters of the input intensities, so that unlabeled anatomy is also synthesized.")),
      em_same_on_batch_(params.read_bool(
          "em_same_on_batch", false, "Sample the number of background classes and the cluster merges once per batch.")),
      mixture_params_(params, "em_", 2, {3, 10}),
      merge_probability_(params.read_probability(
          "em_merge_prob", 0.5,
          "The probability that a cluster of a label reuses the Gaussian of an earlier cluster.")) {
  if (!use_label_completion_ && !generation_labels_.empty() && !generation_classes_.empty() &&
      generation_labels_.size() != generation_classes_.size()) {
    params.report_error("generation_classes", fmt::format("has {} entries, but generation_labels has {}",
                                                          generation_classes_.size(), generation_labels_.size()));
  }
  const std::size_t class_count =
      generation_classes_.empty() ? generation_labels_.size() : std::ranges::max(generation_classes_) + 1;
  for (const auto& [key, prior] : {std::pair("prior_means", prior_means_), std::pair("prior_stds", prior_stddevs_)}) {
    if (!is_per_class_prior(prior)) continue;
    if (use_label_completion_)
      params.report_error(
          key, "cannot have one column per class, because em_label_completion samples the number of classes");
    if (prior[0].size() != prior[1].size())
      params.report_error(
          key, fmt::format("must have rows of equal length, got {} and {}", prior[0].size(), prior[1].size()));
    else if (!use_label_completion_ && class_count > 0 && prior[0].size() != class_count)
      params.report_error(key,
                          fmt::format("has {} columns, expected {} (one per class)", prior[0].size(), class_count));
  }
  for (const char* key : {"generation_labels", "generation_classes"}) {
    if (use_label_completion_ && params.has_value(key))
      params.report_warning(key, "has no effect when em_label_completion is true");
  }
}

SampledClasses SynthSegClasses::sample_parameters(const SamplingContext& sampling_context) const {
  Random sample_rng = sampling_context.sample_rng.derive_stream("classes");
  SampledClasses sampled_classes{.class_rng_key = sample_rng.sample_key()};
  if (use_label_completion_) {
    Random completion_rng =
        (em_same_on_batch_ ? sampling_context.batch_rng : sampling_context.sample_rng).derive_stream("completion");
    sampled_classes.label_completion = mixture_params_.sample_parameters(completion_rng, sample_rng);
    sampled_classes.label_completion->number_by_parent = true;
    sampled_classes.label_completion->include_unassigned = true;
    sampled_classes.merge_rng_key = completion_rng.sample_key();
  } else if (const double uniform_sample = sample_rng.sample_unit_interval(); uniform_sample < 0.3) {
    sampled_classes.background_mode =
        uniform_sample < 0.05 ? SampledClasses::BackgroundMode::Zero : SampledClasses::BackgroundMode::LowIntensity;
  }
  return sampled_classes;
}

std::vector<SynthSegClasses::IntensityClass> SynthSegClasses::make_label_classes(
    const Labels& labels, const Partition& regions, const SampledClasses& sampled_classes) const {
  if (generation_labels_.empty()) check_label_range(labels);
  std::vector<IntensityClass> intensity_classes;
  const int max_label = generation_labels_.empty() ? limits::kMaxLabel : std::ranges::max(generation_labels_);
  for (const int region_id : regions.region_ids) {
    int label = region_id;
    int entry_index = region_id;
    if (!generation_labels_.empty()) {
      const auto iterator = std::ranges::find(generation_labels_, std::min(region_id, max_label));
      entry_index = iterator != generation_labels_.end() ? static_cast<int>(iterator - generation_labels_.begin()) : 0;
      label = generation_labels_[entry_index];
    }
    const int prior_column_index = generation_classes_.empty() ? entry_index : generation_classes_[entry_index];
    intensity_classes.push_back(
        {Random(sampled_classes.class_rng_key).derive_stream(generation_classes_.empty() ? label : prior_column_index),
         prior_column_index, label == 0});
  }
  return intensity_classes;
}

void SynthSegClasses::check_label_range(const Labels& labels) const {
  const auto check_entry_count = [max_label = labels.values.back()](std::string_view key, std::ptrdiff_t entry_count) {
    if (max_label < entry_count) return;
    throw InputError(
        fmt::format("{} has entries for the labels 0 to {}, but the labels include {}; list the label of each entry in "
                    "generation_labels",
                    key, entry_count - 1, max_label));
  };
  if (!generation_classes_.empty()) {
    check_entry_count("generation_classes", std::ssize(generation_classes_));
    return;
  }
  if (is_per_class_prior(prior_means_)) check_entry_count("prior_means", std::ssize(prior_means_[0]));
  if (is_per_class_prior(prior_stddevs_)) check_entry_count("prior_stds", std::ssize(prior_stddevs_[0]));
}

std::vector<SynthSegClasses::IntensityClass> SynthSegClasses::make_completion_classes(
    const Partition& parent_regions, int classes_per_parent, const SampledClasses& sampled_classes) const {
  std::vector<IntensityClass> intensity_classes;
  for (const int label : parent_regions.region_ids) {
    Random merge_rng = Random(sampled_classes.merge_rng_key).derive_stream(label);
    for (int cluster_index = 0, class_count = 0; cluster_index < classes_per_parent; ++cluster_index) {
      const int class_index = class_count > 0 && merge_rng.sample_bernoulli(merge_probability_)
                                  ? merge_rng.sample_integer(0, class_count - 1)
                                  : class_count++;
      intensity_classes.push_back(
          {Random(sampled_classes.class_rng_key).derive_stream(label).derive_stream(class_index)});
    }
  }
  return intensity_classes;
}

float SynthSegClasses::sample_from_prior(const Json& prior, float default_center, int prior_column_index,
                                         Random& rng) const {
  const float spread = prior.is_number() ? prior.get<float>() : default_center;
  Range distribution_params =
      use_normal_prior_ ? Range{default_center, spread} : Range{default_center - spread, default_center + spread};
  if (prior.is_array())
    distribution_params = is_per_class_prior(prior) ? Range{prior[0][prior_column_index].get<float>(),
                                                            prior[1][prior_column_index].get<float>()}
                                                    : prior.get<Range>();
  return std::max(use_normal_prior_ ? distribution_params.low + distribution_params.high * rng.sample_normal()
                                    : rng.sample_uniform(distribution_params),
                  0.0F);
}

SynthSegClasses::RegionGaussians SynthSegClasses::sample_gaussians(ApplyContext& context,
                                                                   const SampledClasses& sampled_classes,
                                                                   int channel_count) const {
  const Sample& sample = context.sample;
  RegionGaussians region_gaussians;
  std::vector<IntensityClass> intensity_classes;
  if (sampled_classes.label_completion) {
    const Partition parent_regions = partition_by_label(context.device, sample.shape, sample.labels, [](int label) {
      return label == -1 ? std::nullopt : std::optional(std::max(label, 0));
    });
    region_gaussians.regions =
        sampled_classes.label_completion->split_regions(context.device, context.get_input_channel(0), parent_regions);
    intensity_classes =
        make_completion_classes(parent_regions, sampled_classes.label_completion->get_stride(), sampled_classes);
  } else {
    region_gaussians.regions = partition_by_label(context.device, sample.shape, sample.labels);
    intensity_classes = make_label_classes(sample.labels, region_gaussians.regions, sampled_classes);
  }
  for (int channel = 0; channel < channel_count; ++channel) {
    std::vector<float>& means = region_gaussians.means.emplace_back();
    std::vector<float>& stddevs = region_gaussians.stddevs.emplace_back();
    for (IntensityClass& intensity_class : intensity_classes) {
      const bool is_dark_background =
          intensity_class.is_background && sampled_classes.background_mode != SampledClasses::BackgroundMode::FromPrior;
      const float background_scale = sampled_classes.background_mode == SampledClasses::BackgroundMode::Zero ? 0 : 1;
      means.push_back(is_dark_background ? intensity_class.rng.sample_uniform(0, 15 * background_scale)
                                         : sample_from_prior(prior_means_, 125, intensity_class.prior_column_index,
                                                             intensity_class.rng));
      stddevs.push_back(is_dark_background ? intensity_class.rng.sample_uniform(0, 5 * background_scale)
                                           : sample_from_prior(prior_stddevs_, 15, intensity_class.prior_column_index,
                                                               intensity_class.rng));
    }
  }
  return region_gaussians;
}

}  // namespace augscope
