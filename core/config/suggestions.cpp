#include "config/suggestions.h"

#include <algorithm>
#include <tuple>

#include "base/text.h"

namespace augscope {
namespace {

std::size_t count_matching_characters(std::string_view a, std::string_view b) {
  std::size_t longest_length = 0;
  std::size_t offset_a = 0;
  std::size_t offset_b = 0;
  for (std::size_t i = 0; i + longest_length < a.size(); ++i) {
    for (std::size_t j = 0; j + longest_length < b.size(); ++j) {
      const std::string_view suffix = a.substr(i);
      const auto match_length =
          static_cast<std::size_t>(std::ranges::mismatch(suffix, b.substr(j)).in1 - suffix.begin());
      if (match_length > longest_length) std::tie(longest_length, offset_a, offset_b) = std::tuple(match_length, i, j);
    }
  }
  if (longest_length == 0) return 0;
  return longest_length + count_matching_characters(a.substr(0, offset_a), b.substr(0, offset_b)) +
         count_matching_characters(a.substr(offset_a + longest_length), b.substr(offset_b + longest_length));
}

}  // namespace

double compute_similarity(std::string_view a, std::string_view b) {
  return a.empty() && b.empty()
             ? 1
             : 2.0 * static_cast<double>(count_matching_characters(a, b)) / static_cast<double>(a.size() + b.size());
}

std::vector<std::string> find_closest_names(std::string_view query, const std::vector<std::string>& names,
                                            std::size_t max_count, double min_similarity) {
  std::vector<std::pair<double, std::string>> scored_names;
  for (const std::string& name : names) {
    if (query.size() > 4 * name.size()) continue;
    const double similarity = to_lower_case(name) == to_lower_case(query) ? 1 : compute_similarity(name, query);
    if (similarity >= min_similarity) scored_names.emplace_back(similarity, name);
  }
  std::ranges::sort(scored_names, std::greater{});
  std::vector<std::string> matches;
  for (std::size_t i = 0; i < std::min(max_count, scored_names.size()); ++i) matches.push_back(scored_names[i].second);
  return matches;
}

std::vector<std::string> find_closest_transform_names(std::string_view query, const std::vector<std::string>& names) {
  std::vector<std::string> matches = find_closest_names(query, names);
  if (query.starts_with("Random")) query.remove_prefix(6);
  if (query.ends_with("Transform")) query.remove_suffix(9);
  if (query.ends_with("GPU")) query.remove_suffix(3);
  for (const std::string& name : names) {
    const bool contains_stem = !query.empty() && to_lower_case(name).find(to_lower_case(query)) != std::string::npos;
    if (contains_stem && matches.size() < 4 && std::ranges::find(matches, name) == matches.end())
      matches.push_back(name);
  }
  return matches;
}

std::string format_suggestions(const std::vector<std::string>& suggestions) {
  std::vector<std::string> quoted_names(suggestions.size());
  std::ranges::transform(suggestions, quoted_names.begin(), quote_text);
  return quoted_names.empty() ? "" : "; did you mean " + join(quoted_names, " or ") + "?";
}

}  // namespace augscope
