#include "datasets/training_orientation.h"

#include <algorithm>

#include "formats/json_file.h"

namespace augscope {

void load_training_orientation(Plans& plans, const Path& directory) {
  const Path fingerprint_path = directory / "dataset_fingerprint.json";
  if (plans.should_reorient() || !exists(fingerprint_path)) return;
  with_json_error_context(fingerprint_path, [&] {
    const auto case_counts = read_json(fingerprint_path).value("orientations", std::map<std::string, int>{});
    const auto most_frequent_entry =
        std::ranges::max_element(case_counts, {}, [](const auto& entry) { return entry.second; });
    if (most_frequent_entry != case_counts.end() && most_frequent_entry->first != "unknown")
      plans.training_orientation = format_orientation_code(parse_orientation_code(most_frequent_entry->first));
  });
}

}  // namespace augscope
