#include "support/cases.h"

#include <cstdlib>

namespace augscope::testing {

std::vector<TransformCase> list_test_cases() { return list_transform_cases(AUGSCOPE_SCRATCH); }

std::shared_ptr<const Config> make_config(const Json& config_json) {
  return load_config({"test", config_json.dump(), {}});
}

Sample run_sample(const Pipeline& pipeline, const Device& device, Sample sample, SampleKey sample_key) {
  const Trace trace =
      pipeline.sample_trace(sample_key, sample.shape, static_cast<int>(sample.channels.size()), sample.anatomy);
  trace.apply(0, trace.steps.size(), device, sample);
  return sample;
}

std::optional<Path> find_test_data(const Path& relative_path) {
  const char* environment_value = std::getenv("AUGSCOPE_TEST_DATA");
  const Path directory = environment_value != nullptr ? environment_value : AUGSCOPE_DEFAULT_TEST_DATA;
  return is_directory(directory) ? std::optional(directory / relative_path) : std::nullopt;
}

}  // namespace augscope::testing
