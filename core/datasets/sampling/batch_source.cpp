#include "datasets/sampling/batch_source.h"

#include "base/error.h"
#include "labels/label_pairs.h"

namespace augscope {

BatchSource::BatchSource(const Dataset& dataset, std::vector<std::string> case_ids, int batch_size,
                         const Pipeline* pipeline)
    : dataset_(dataset),
      case_ids_(std::move(case_ids)),
      batch_size_(batch_size),
      pipeline_(pipeline),
      sampler_(dataset.plans, dataset.label_scheme, batch_size,
               pipeline != nullptr ? PatchSampler::Mode::Training : PatchSampler::Mode::Validation),
      label_pairs_(find_label_pairs(dataset.label_scheme)) {
  if (pipeline != nullptr) pipeline->check_max_label(dataset.label_scheme.max_label);
}

std::vector<std::string> BatchSource::get_batch_case_ids(std::uint64_t seed, std::uint64_t step) const {
  std::vector<std::string> case_ids;
  for (int sample_index = 0; sample_index < batch_size_; ++sample_index)
    case_ids.push_back(get_case_id({seed, step, sample_index}));
  return case_ids;
}

Anatomy BatchSource::read_anatomy(const StoredCase& stored_case) const {
  Anatomy anatomy = stored_case.read_anatomy(dataset_.plans);
  anatomy.label_pairs = label_pairs_;
  return anatomy;
}

Anatomy BatchSource::read_anatomy(const std::string& case_id) const {
  return with_error_context("case " + case_id, [&] { return read_anatomy(dataset_.open_case(case_id)); });
}

Sample BatchSource::sample_patch(SampleKey sample_key) const {
  return with_error_context("case " + get_case_id(sample_key), [&] {
    const StoredCase stored_case = dataset_.open_case(get_case_id(sample_key));
    Sample sample = sampler_.sample_patch(stored_case, sample_key);
    sample.anatomy = read_anatomy(stored_case);
    return sample;
  });
}

Sample BatchSource::load_sample(SampleKey sample_key) const {
  if (pipeline_ == nullptr) return sample_patch(sample_key);
  return with_error_context("case " + get_case_id(sample_key), [&] {
    const StoredCase stored_case = dataset_.open_case(get_case_id(sample_key));
    const Anatomy anatomy = read_anatomy(stored_case);
    const Trace trace = pipeline_->sample_trace(
        sample_key, dataset_.plans.patch_size, static_cast<int>(dataset_.plans.channel_normalizations.size()), anatomy);
    // If no rotation was sampled, which is true for most samples, read only the central patch: the rotation margin
    // increases the read size about 4x.
    Sample sample = sampler_.sample_patch(
        stored_case, sample_key,
        std::ranges::find(trace.steps, true, &TraceStep::is_applied)->sampled_transform.is_center_crop);
    sample.anatomy = anatomy;
    trace.apply(0, trace.gpu_begin_index, Device("cpu", 1), sample);
    return sample;
  });
}

}  // namespace augscope
