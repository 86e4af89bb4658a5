#include "datasets/sampling/preprocessed_case.h"

#include "formats/json_file.h"
#include "labels/label_pairs.h"

namespace augscope {
namespace {

LabelScheme make_scheme_from_labels(const Labels& labels) {
  LabelScheme scheme;
  for (const int value : labels.values) {
    if (value > 0) scheme.structures.push_back({"", {scheme.max_label = value}});
  }
  return scheme;
}

}  // namespace

PreprocessedCase::PreprocessedCase(Scan scan, Plans plans, std::optional<LabelScheme> label_scheme, int thread_count,
                                   bool allow_degenerate)
    : plans_(std::move(plans)),
      scan_(with_error_context(
          std::string(scan.image.name),
          [&] { return preprocess_scan(std::move(scan), plans_, thread_count, allow_degenerate).scan; })),
      label_scheme_(label_scheme ? *std::move(label_scheme) : make_scheme_from_labels(scan_.labels)),
      case_arrays_(scan_, label_scheme_),
      anatomy_(
          make_network_anatomy(AxisPermutation{plans_.transpose_forward}.compute_inverse()(scan_.image.grid), plans_)) {
  anatomy_.label_pairs = find_label_pairs(label_scheme_);
}

std::optional<LabelScheme> PreprocessedCase::read_adjacent_label_scheme(const Path& plans_path) {
  const Path dataset_json_path = plans_path.parent_path() / "dataset.json";
  return exists(dataset_json_path) ? std::optional(LabelScheme::from_file(dataset_json_path)) : std::nullopt;
}

Sample PreprocessedCase::sample_patch(const Device& device, SampleKey sample_key, int batch_size) const {
  Sample sample = with_error_context(scan_.image.name, [&] {
    return PatchSampler(plans_, label_scheme_, batch_size).sample_patch(case_arrays_, sample_key);
  });
  sample.anatomy = anatomy_;
  return sample.to_device(device);
}

}  // namespace augscope
