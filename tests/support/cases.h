// Shared C++ test helpers: configs that cover every transform, and input samples. Does not depend on Qt.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "selftest/transform_cases.h"

namespace augscope::testing {

/// Calls list_transform_cases() with the test scratch directory.
[[nodiscard]] std::vector<TransformCase> list_test_cases();

[[nodiscard]] std::shared_ptr<const Config> make_config(const Json& config_json);
/// Runs all stages of `pipeline` on `sample`, using `sample.shape` as the patch shape.
[[nodiscard]] Sample run_sample(const Pipeline& pipeline, const Device& device, Sample sample,
                                SampleKey sample_key = {});

/// Returns `relative_path` resolved against the test data directory, or std::nullopt if that directory does not exist.
[[nodiscard]] std::optional<Path> find_test_data(const Path& relative_path);

}  // namespace augscope::testing
