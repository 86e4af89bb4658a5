#include "analysis/bank_builder.h"

#include <numeric>

#include "kernels/mixture.h"
#include "kernels/pointwise.h"
#include "ops/statistics.h"

namespace augscope {
namespace {

constexpr int kBinCount = BankBuilder::kBinCount;
using Histogram = std::array<double, kBinCount>;

double bin_to_intensity(double bin) { return bin / (kBinCount - 1); }

/// Maps the 1st to 99th percentile range of channel 0 to [0, 1], as the domain transfer transform does.
ChannelBuffer scale_to_unit_range(const Scan& scan) {
  const Device device("cpu");
  const KernelInput input{scan.image.voxels.get(), nullptr, scan.image.grid.shape};
  const Buffer<float> intensity_bounds = compute_quantiles(device, input, {0.01, 0.99});
  ChannelBuffer output = ChannelBuffer::allocate(device, input.shape);
  device.run(kernels::NormalizeMinMax{input, output.as_output(), intensity_bounds.get(), intensity_bounds.get() + 1, 0,
                                      1e-6F});
  return output;
}

/// For each voxel i, adds weights[i] (1 if `weights` is null) to the bin of image[i] in the histogram of its label.
void accumulate_histograms(std::map<int, Histogram>& histograms, const Labels& labels, const ChannelBuffer& image,
                           const float* weights) {
  std::vector<Histogram*> histogram_by_label(labels.values.back() + 1);
  for (const int label : labels.values) histogram_by_label[std::max(label, 0)] = &histograms[std::max(label, 0)];
  for (std::ptrdiff_t i = 0; i < image.shape.size(); ++i) {
    if (labels.voxels.get()[i] == kIgnoreLabel) continue;
    (*histogram_by_label[std::max<int>(labels.voxels.get()[i], 0)])[std::lrint(image.data()[i] * (kBinCount - 1))] +=
        weights != nullptr ? weights[i] : 1;
  }
}

double sum_histogram(const Histogram& histogram) { return std::reduce(histogram.begin(), histogram.end()); }

/// Returns the mean target intensity per source bin. Empty bins are interpolated linearly.
Histogram compute_conditional_mean(const Histogram& target_sums, const Histogram& voxel_counts) {
  Histogram curve{};
  int previous_bin = -1;
  for (int bin = 0; bin < kBinCount; ++bin) {
    if (voxel_counts[bin] == 0) continue;
    const double mean = target_sums[bin] / voxel_counts[bin];
    for (int gap_bin = previous_bin + 1; gap_bin <= bin; ++gap_bin)
      curve[gap_bin] = previous_bin < 0 ? mean
                                        : std::lerp(curve[previous_bin], mean,
                                                    1.0 * (gap_bin - previous_bin) / (bin - previous_bin));
    previous_bin = bin;
  }
  std::fill(curve.begin() + previous_bin + 1, curve.end(), curve[previous_bin]);
  return curve;
}

/// Returns the monotonic intensity curve that maps `source_histogram` to `target_histogram`.
Histogram match_histograms(const Histogram& source_histogram, const Histogram& target_histogram) {
  Histogram curve{};
  const double count_ratio = sum_histogram(target_histogram) / sum_histogram(source_histogram);
  double source_cumulative_count = 0;
  double target_cumulative_count = 0;
  for (int bin = 0, target_bin = 0; bin < kBinCount; source_cumulative_count += source_histogram[bin++]) {
    const double target_rank = (source_cumulative_count + source_histogram[bin] / 2) * count_ratio * (1 - 1e-12);
    while (target_bin + 1 < kBinCount &&
           (target_histogram[target_bin] == 0 || target_cumulative_count + target_histogram[target_bin] < target_rank))
      target_cumulative_count += target_histogram[target_bin++];
    curve[bin] =
        std::clamp(bin_to_intensity(target_bin - 0.5 +
                                    (target_histogram[target_bin] > 0
                                         ? (target_rank - target_cumulative_count) / target_histogram[target_bin]
                                         : 0)),
                   0.0, 1.0);
  }
  return curve;
}

struct GaussianComponent {
  double weight;
  double mean;
  double standard_deviation;
};

/// Fits a Gaussian mixture to `histogram` and returns the components in descending order of weight.
std::vector<GaussianComponent> fit_histogram_mixture(const Histogram& histogram) {
  constexpr int kComponentCount = 2;
  const auto fit_state = std::make_unique<kernels::SplitByMixture::FitState>();
  int point_count = 0;
  for (int bin = 0; bin < kBinCount; ++bin) {
    if (histogram[bin] == 0) continue;
    fit_state->bin_means[point_count] = static_cast<float>(bin_to_intensity(bin));
    fit_state->bin_counts[point_count++] = static_cast<float>(histogram[bin]);
  }
  kernels::fit_mixture(*fit_state, point_count, kComponentCount, 100,
                       static_cast<float>(bin_to_intensity(1) * bin_to_intensity(1)));
  std::vector<GaussianComponent> components(kComponentCount);
  for (int k = 0; k < kComponentCount; ++k)
    components[k] = {fit_state->class_weights[k], fit_state->class_means[k], std::sqrt(fit_state->class_variances[k])};
  std::ranges::stable_sort(components, std::greater{}, &GaussianComponent::weight);
  return components;
}

/// Returns the curve that maps each mixture component of `source_histogram` to the component of `target_histogram` with
/// equal weight rank. The curve may invert the contrast.
Histogram match_mixture_components(const Histogram& source_histogram, const Histogram& target_histogram) {
  const std::vector<GaussianComponent> source_components = fit_histogram_mixture(source_histogram);
  const std::vector<GaussianComponent> target_components = fit_histogram_mixture(target_histogram);
  Histogram curve{};
  for (int bin = 0; bin < kBinCount; ++bin) {
    const auto compute_z_score = [bin](const GaussianComponent& component) {
      return (bin_to_intensity(bin) - component.mean) / component.standard_deviation;
    };
    const auto compute_log_density = [&](const GaussianComponent& component) {
      return std::log(std::max(component.weight, 1e-6) / component.standard_deviation) -
             compute_z_score(component) * compute_z_score(component) / 2;
    };
    const double max_log_density = compute_log_density(std::ranges::max(source_components, {}, compute_log_density));
    double weighted_sum = 0;
    double weight_sum = 0;
    for (std::size_t k = 0; k < source_components.size(); ++k) {
      const double weight = std::exp(compute_log_density(source_components[k]) - max_log_density);
      weighted_sum += weight * (target_components[k].mean +
                                compute_z_score(source_components[k]) * target_components[k].standard_deviation);
      weight_sum += weight;
    }
    curve[bin] = std::clamp(weighted_sum / weight_sum, 0.0, 1.0);
  }
  return curve;
}

}  // namespace

void BankBuilder::add_scans(const std::vector<std::pair<std::string, Scan>>& registered_scans) {
  std::vector<ChannelBuffer> images(registered_scans.size());
  std::ranges::transform(registered_scans, images.begin(),
                         [](const auto& domain_scan) { return scale_to_unit_range(domain_scan.second); });
  for (std::size_t source_index = 0; source_index < registered_scans.size(); ++source_index) {
    const auto& [source_domain, scan] = registered_scans[source_index];
    accumulate_histograms(histograms_[source_domain], scan.labels, images[source_index], nullptr);
    for (std::size_t target_index = 0; target_index < registered_scans.size(); ++target_index) {
      const DomainPair domain_pair{source_domain, registered_scans[target_index].first};
      if (domain_pair.first == domain_pair.second) continue;
      accumulate_histograms(pair_counts_[domain_pair], scan.labels, images[source_index], nullptr);
      accumulate_histograms(target_sums_[domain_pair], scan.labels, images[source_index], images[target_index].data());
    }
  }
}

BankBuilder::Histogram BankBuilder::compute_curve(const DomainPair& domain_pair, int label, bool use_mixture) const {
  const auto has_label_voxels = [label](const LabelHistograms& histograms) {
    return histograms.contains(label) && sum_histogram(histograms.at(label)) > 0;
  };
  if (pair_counts_.contains(domain_pair) && has_label_voxels(pair_counts_.at(domain_pair))) {
    return compute_conditional_mean(target_sums_.at(domain_pair).at(label), pair_counts_.at(domain_pair).at(label));
  }
  const LabelHistograms& source_histograms = histograms_.at(domain_pair.first);
  const LabelHistograms& target_histograms = histograms_.at(domain_pair.second);
  if (&source_histograms != &target_histograms && has_label_voxels(source_histograms) &&
      has_label_voxels(target_histograms))
    return (use_mixture ? match_mixture_components : match_histograms)(source_histograms.at(label),
                                                                       target_histograms.at(label));
  Histogram identity_curve{};
  for (int bin = 0; bin < kBinCount; ++bin) identity_curve[bin] = bin_to_intensity(bin);
  return identity_curve;
}

Bank BankBuilder::build_bank(int class_count, const std::set<int>& mixture_labels) const {
  Bank bank{.class_count = class_count, .point_count = kBinCount};
  for (const auto& [domain, histograms] : histograms_) {
    bank.domain_names.push_back(domain);
    if (class_count == 0) bank.class_count = std::max(bank.class_count, histograms.rbegin()->first + 1);
  }
  for (const std::string& source_domain : bank.domain_names) {
    for (const std::string& target_domain : bank.domain_names) {
      std::vector<float>& curve_values = bank.curves[{source_domain, target_domain}];
      for (int label = 0; label < bank.class_count; ++label) {
        for (const double value : compute_curve({source_domain, target_domain}, label, mixture_labels.contains(label)))
          curve_values.push_back(static_cast<float>(value));
      }
    }
  }
  return bank;
}

}  // namespace augscope
