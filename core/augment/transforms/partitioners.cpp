#include "transforms/partitioners.h"

#include <numeric>

#include "kernels/palette.h"
#include "kernels/regions.h"
#include "transforms/mixture_params.h"

namespace augscope {

Partitioner make_k_means_partitioner(Params& params, const std::string& skip_probability_key, float dark_threshold) {
  using kernels::KMeans;
  const std::vector<int> cluster_counts =
      params.read_int_list("c_choices", types::make_list(types::make_integer(1, KMeans::kMaxClusterCount), 1),
                           {2, 3, 4, 5, 6}, "The intensity cluster counts to sample from.");
  const int max_fit_voxel_count = params.read_int("n_kmeans_subsample", types::make_integer(1), 10000,
                                                  "The maximum number of voxels used for the k-means fit.");
  const float skip_probability = params.read_probability(
      skip_probability_key, 0.1, "The probability of skipping the clustering, which leaves the patch as one region.");
  const auto sample_parameters = [=](Random& rng) {
    const bool is_skipped = rng.sample_bernoulli(skip_probability);
    const int cluster_count = is_skipped ? 1 : rng.sample_element(cluster_counts);
    const std::uint64_t rng_key = rng.sample_key();
    const auto apply_partitioner = [=](const PalettePatch& patch, Partition& regions) {
      regions = Partition::allocate(patch.device, patch.input.shape, cluster_count);
      patch.device.run(KMeans{patch.input, patch.tissue_moments, cluster_count, max_fit_voxel_count, dark_threshold,
                              rng_key, regions.index_map.get(),
                              patch.device.allocate<float>(std::ptrdiff_t{2} * KMeans::kMaxSampleCount + 1).get(),
                              patch.device.allocate<float>(KMeans::kMaxClusterCount).get()});
    };
    return SampledPartitioner{
        {{"type", "kmeans1d"}, {"clusters", cluster_count}, {"key", rng_key}}, apply_partitioner, is_skipped};
  };
  return {sample_parameters, std::ranges::max(cluster_counts)};
}

Partitioner make_voronoi_partitioner(Params& params, const std::string& skip_probability_key) {
  using kernels::VoronoiPartition;
  const std::vector<int> cell_count_choices =
      params.read_int_list("s_choices", types::make_list(types::make_integer(1, 256), 1), {2, 3, 4, 5, 6, 7, 8, 9, 10},
                           "The Voronoi cell counts to sample from, per region.");
  const float skip_probability =
      params.read_probability(skip_probability_key, 0.4, "The probability of not subdividing a region.");
  const auto sample_parameters = [=](Random& rng) {
    const std::uint64_t rng_key = rng.sample_key();
    const auto apply_partitioner = [=](const PalettePatch& patch, Partition& regions) {
      const Device& device = patch.device;
      std::vector<int> cell_counts;
      for (const int region_id : regions.region_ids) {
        Random region_rng = Random(rng_key).derive_stream(region_id);
        cell_counts.push_back(
            region_rng.sample_bernoulli(skip_probability) ? 1 : region_rng.sample_element(cell_count_choices));
      }
      const int total_cell_count = std::reduce(cell_counts.begin(), cell_counts.end());
      Partition voronoi_cells = Partition::allocate(device, patch.input.shape, total_cell_count);
      device.run(VoronoiPartition{
          patch.input, patch.dark_threshold, regions.index_map.get(), regions.size(), device.upload(cell_counts).get(),
          total_cell_count, rng_key, voronoi_cells.index_map.get(),
          device.allocate<int>(std::ptrdiff_t{regions.size()} * VoronoiPartition::kChunkCount + 1).get(),
          device.allocate<VoronoiPartition::Seed>(total_cell_count).get(),
          device.allocate<float>(patch.input.shape.size()).get()});
      regions = std::move(voronoi_cells);
    };
    return SampledPartitioner{{{"type", "voronoi"}, {"key", rng_key}}, apply_partitioner};
  };
  return {sample_parameters, std::ranges::max(cell_count_choices)};
}

Partitioner make_mixture_partitioner(Params& params, bool is_initial) {
  const MixtureParams mixture_params(params, "", is_initial ? 3 : 2, is_initial ? Json{3, 10} : Json{2, 4});
  const auto sample_parameters = [=](Random& rng) {
    const MixtureSplit mixture_split = mixture_params.sample_parameters(rng, rng);
    const auto apply_partitioner = [=](const PalettePatch& patch, Partition& regions) {
      if (is_initial) {
        regions = Partition::allocate(patch.device, patch.input.shape, 2);
        patch.device.run(kernels::Threshold{patch.input, patch.dark_threshold, regions.index_map.get()});
      }
      regions = mixture_split.split_regions(patch.device, patch.input, regions);
    };
    return SampledPartitioner{{{"type", "em_gmm"},
                               {"background_classes", mixture_split.background_class_count},
                               {"key", mixture_split.rng_key}},
                              apply_partitioner};
  };
  return {sample_parameters, (is_initial ? 2 : 1) * mixture_params.get_max_class_count()};
}

}  // namespace augscope
