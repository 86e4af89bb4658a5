// The first two steps of SynthSeg: assigning voxels to Gaussian classes, and sampling each class's mean and standard
// deviation.
#pragma once

#include "transforms/mixture_params.h"
#include "transforms/transform.h"

namespace augscope {

struct SampledClasses {
  std::optional<MixtureSplit> label_completion;
  std::uint64_t merge_rng_key = 0;
  std::uint64_t class_rng_key = 0;
  enum class BackgroundMode : std::uint8_t {
    FromPrior,
    Zero,
    LowIntensity
  } background_mode = BackgroundMode::FromPrior;

  [[nodiscard]] Json to_json() const;
};

class SynthSegClasses {
 public:
  /// A region partition and each region's Gaussian mean and standard deviation, indexed by [channel][region].
  struct RegionGaussians {
    Partition regions;
    std::vector<std::vector<float>> means;
    std::vector<std::vector<float>> stddevs;
  };

  explicit SynthSegClasses(Params& params);

  [[nodiscard]] SampledClasses sample_parameters(const SamplingContext& sampling_context) const;
  /// Partitions `context.sample`, which must have labels, and samples a Gaussian per region and channel. Throws
  /// InputError if generation_classes or a per-class prior has no entry for a label.
  [[nodiscard]] RegionGaussians sample_gaussians(ApplyContext& context, const SampledClasses& sampled_classes,
                                                 int channel_count) const;

 private:
  struct IntensityClass {
    Random rng;
    int prior_column_index = 0;  ///< Column index in a per-class prior.
    bool is_background = false;
  };

  [[nodiscard]] std::vector<IntensityClass> make_label_classes(const Labels& labels, const Partition& regions,
                                                               const SampledClasses& sampled_classes) const;
  /// Throws InputError unless the tables, which the label indexes without generation_labels, cover `labels`.
  void check_label_range(const Labels& labels) const;
  [[nodiscard]] std::vector<IntensityClass> make_completion_classes(const Partition& parent_regions,
                                                                    int classes_per_parent,
                                                                    const SampledClasses& sampled_classes) const;
  [[nodiscard]] float sample_from_prior(const Json& prior, float default_center, int prior_column_index,
                                        Random& rng) const;

  std::vector<int> generation_labels_;
  std::vector<int> generation_classes_;
  bool use_normal_prior_;
  Json prior_means_;
  Json prior_stddevs_;
  bool use_label_completion_;
  bool em_same_on_batch_;
  MixtureParams mixture_params_;
  float merge_probability_;
};

}  // namespace augscope
