#include "ui/pipeline/models/captions.h"

#include "base/text.h"
#include "ops/scan_conversion.h"

namespace augscope {
namespace {

std::string format_caption_value(const Json& value) {
  if (value.is_string()) return value.get<std::string>();
  if (!value.is_array()) return format_number(value.get<double>(), 3);
  std::vector<std::string> formatted_items;
  for (const Json& item : value)
    formatted_items.push_back(item.is_number() ? format_number(item.get<double>(), 2) : format_caption_value(item));
  return join(formatted_items, " ");
}

std::string format_anatomical_axes(const Json& axes, const Grid& grid) {
  std::vector<std::string> axis_names;
  for (const Json& axis : axes) axis_names.push_back(grid.get_anatomical_axis_name(axis.get<int>()));
  return axis_names.empty() ? "no axis" : join(axis_names, " and ");
}

/// True for parameters that are not useful in a one-line caption, such as RNG keys and weight arrays.
bool is_hidden_in_caption(const std::string& key) {
  return key.ends_with("key") || key == "channel" || key == "weights" || key == "biases" || key == "coefficients" ||
         key == "start" || key == "matrices";
}

void append_caption_parts(const Json& parameters, const Grid& grid, std::vector<std::string>& caption_parts) {
  for (const auto& [key, value] : parameters.items()) {
    const bool is_nested = value.is_object() || (value.is_array() && !value.empty() && value[0].is_structured());
    std::string display_name = key;
    std::ranges::replace(display_name, '_', ' ');
    if (is_hidden_in_caption(key) || value == false) continue;
    if (key == "exchanged_labels") {
      if (!value.empty()) caption_parts.push_back("exchanges " + format_label_pairs(value.get<LabelPairs>()));
    } else if (key == "space") {
      caption_parts.emplace_back(value == "physical" ? "in millimeters" : "in voxels");
    } else if (is_nested) {
      if (value.is_object() && parameters.is_object()) caption_parts.push_back(display_name);
      append_caption_parts(value, grid, caption_parts);
    } else if (key == "axes" || key == "axis") {
      caption_parts.push_back(format_anatomical_axes(value, grid));
    } else if (key == "kept") {
      caption_parts.push_back("kept " + format_percent(value.get<double>()));
    } else if (value.is_boolean()) {
      caption_parts.push_back(display_name);
    } else if (!value.empty()) {
      caption_parts.push_back(fmt::format("{} {}", key == "gamma" ? "γ" : display_name, format_caption_value(value)));
    }
  }
}

}  // namespace

std::string get_step_title(const TraceStep& step) {
  return step.descriptor != nullptr ? step.descriptor->title : "Restore statistics";
}

std::string format_step_caption(const TraceStep& step, const ChannelStatusList& statuses, const Grid& grid) {
  if (const std::string skip_reason = describe_skip_reason(statuses); !skip_reason.empty())
    return "skipped: " + skip_reason;
  std::vector<std::string> caption_parts;
  if (step.descriptor != nullptr && step.descriptor->group == Group::Norm && !statuses.empty()) {
    const kernels::Scaling& scaling = statuses[0].scaling;
    const double center = std::abs(scaling.center) < 1e-5 * std::abs(scaling.scale) ? 0 : scaling.center;
    caption_parts = {"center " + format_number(center), "scale " + format_number(scaling.scale)};
    if (scaling.lower_bound > -kInfinity)
      caption_parts.push_back(
          fmt::format("clip {} to {}", format_number(scaling.lower_bound), format_number(scaling.upper_bound)));
  }
  append_caption_parts(step.sampled_transform.parameters, grid, caption_parts);
  return join(caption_parts);
}

std::string describe_normalization(NormalizationMode normalization_mode) {
  return normalization_mode == NormalizationMode::ZScore ? "z-scored"
         : normalization_mode == NormalizationMode::Ct   ? "CT-normalized"
                                                         : "raw values";
}

std::string format_percent(double fraction) { return format_number(100 * fraction, 2) + " %"; }

}  // namespace augscope
