#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace augscope {

/// Returns the Ratcliff-Obershelp similarity: twice the number of matching characters divided by the total length.
[[nodiscard]] double compute_similarity(std::string_view a, std::string_view b);

/// Returns up to `max_count` of `names` whose similarity to `query` is at least `min_similarity`, most similar first.
[[nodiscard]] std::vector<std::string> find_closest_names(std::string_view query, const std::vector<std::string>& names,
                                                          std::size_t max_count = 3, double min_similarity = 0.6);

/// Returns the result of find_closest_names(), followed by names that contain `query` without its "Random" prefix and
/// its "Transform" or "GPU" suffix.
[[nodiscard]] std::vector<std::string> find_closest_transform_names(std::string_view query,
                                                                    const std::vector<std::string>& names);

/// Returns `; did you mean "a" or "b"?`, or an empty string if `suggestions` is empty.
[[nodiscard]] std::string format_suggestions(const std::vector<std::string>& suggestions);

}  // namespace augscope
