// Builds a domain transfer bank from labeled scans. docs/domain-transfer.md describes the method.
#pragma once

#include <set>

#include "image/volume.h"
#include "transforms/bank.h"

namespace augscope {

class BankBuilder {
 public:
  static constexpr int kBinCount = 256;

  /// Adds co-registered scans as (domain name, scan) pairs. The scans must share one grid. Only channel 0 is used,
  /// and voxels with kIgnoreLabel are omitted.
  void add_scans(const std::vector<std::pair<std::string, Scan>>& registered_scans);

  /// Computes transfer curves for labels 0 to `class_count` - 1, or for all labels if `class_count` is 0. For domain
  /// pairs without co-registered scans, `mixture_labels` use Gaussian mixture matching and the other labels use
  /// histogram matching.
  [[nodiscard]] Bank build_bank(int class_count, const std::set<int>& mixture_labels) const;

  /// Returns true if add_scans() received co-registered scans of `source_domain` and `target_domain`.
  [[nodiscard]] bool has_paired_scans(const std::string& source_domain, const std::string& target_domain) const {
    return target_sums_.contains({source_domain, target_domain});
  }

 private:
  using Histogram = std::array<double, kBinCount>;
  using LabelHistograms = std::map<int, Histogram>;
  using DomainPair = std::pair<std::string, std::string>;

  [[nodiscard]] Histogram compute_curve(const DomainPair& domain_pair, int label, bool use_mixture) const;

  std::map<std::string, LabelHistograms> histograms_;
  std::map<DomainPair, LabelHistograms> target_sums_;  ///< Sum of co-registered target intensities per source bin.
  std::map<DomainPair, LabelHistograms> pair_counts_;
};

}  // namespace augscope
