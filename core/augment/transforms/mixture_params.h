#pragma once

#include "base/limits.h"
#include "kernels/mixture.h"
#include "ops/partition.h"
#include "ops/random.h"

namespace augscope {

/// The config parameters of Gaussian mixture clustering by intensity. SynthSeg and PALETTE use different key prefixes.
class MixtureParams {
 public:
  MixtureParams(Params& params, const std::string& key_prefix, int default_foreground_class_count,
                Json default_background_class_range) {
    const ValueType class_count_type = types::make_integer(1, kernels::SplitByMixture::kMaxClassCount);
    base_split_.foreground_class_count =
        params.read_int(key_prefix + "n_foreground_clusters", class_count_type, default_foreground_class_count,
                        "The number of intensity classes per foreground region.");
    background_class_count_range_ = params.read_range(
        key_prefix + "background_clusters_range", types::make_interval(class_count_type),
        std::move(default_background_class_range), "The range of the number of intensity classes in the background.");
    base_split_.background_id =
        params.read_int(key_prefix + "background_label", types::make_integer(0, limits::kMaxLabel), 0,
                        "The ID of the background region. If no region has this ID, PALETTE uses the largest region.");
    base_split_.iteration_count = params.read_int(key_prefix + "n_iters", types::make_integer(0, 1000), 20,
                                                  "The number of expectation-maximization iterations.");
    base_split_.max_fit_voxel_count =
        params.read_int(key_prefix + "max_fit_voxels", types::make_integer(0), 100000,
                        "The maximum number of voxels per region used for fitting. 0 uses all voxels.");
  }

  [[nodiscard]] MixtureSplit sample_parameters(Random& class_count_rng, Random& sample_rng) const {
    MixtureSplit mixture_split = base_split_;
    mixture_split.background_class_count = class_count_rng.sample_integer(background_class_count_range_);
    mixture_split.rng_key = sample_rng.sample_key();
    return mixture_split;
  }

  /// Returns the maximum number of classes per region.
  [[nodiscard]] int get_max_class_count() const {
    return std::max(base_split_.foreground_class_count, static_cast<int>(background_class_count_range_.high));
  }

 private:
  MixtureSplit base_split_;
  Range background_class_count_range_;
};

}  // namespace augscope
