#include "pipeline/trace.h"

#include <charconv>

#include "base/error.h"
#include "base/text.h"
#include "ops/geometry.h"

namespace augscope {
namespace {

using kernels::SkipReason;

std::string_view get_skip_reason_text(SkipReason skip_reason) {
  switch (skip_reason) {
    case SkipReason::NotFinite:
      return "the result was not finite";
    case SkipReason::Constant:
      return "the patch is constant";
    case SkipReason::SmallScale:
      return "the scale is too small to divide by";
    case SkipReason::FlatOutput:
      return "the result was flat, so that restoring its statistics would magnify rounding";
    case SkipReason::NoLabels:
      return "the patch has no labelled voxel";
    default:
      return "";
  }
}

/// Replaces each floating-point number in `json` with the shortest decimal that round-trips to the same float32.
void round_floats_to_shortest(Json& json) {
  if (json.is_structured()) {
    for (Json& item : json) round_floats_to_shortest(item);
  } else if (json.is_number_float()) {
    std::array<char, 32> digits{};
    const char* digits_end = std::to_chars(digits.data(), digits.data() + digits.size(), json.get<float>()).ptr;
    std::from_chars(digits.data(), digits_end, json.get_ref<double&>());
  }
}

Json scaling_to_json(const kernels::Scaling& scaling) {
  return {{"centre", scaling.center},
          {"scale", scaling.scale},
          {"offset", scaling.offset},
          {"clip", scaling.lower_bound > -kInfinity ? Json{scaling.lower_bound, scaling.upper_bound} : Json()}};
}

void add_statuses_to_json(Json& step_json, const ChannelStatusList& statuses, bool include_scaling) {
  const auto format_status = [](std::string_view reason) {
    return reason.empty() ? "applied" : fmt::format("declined: {}", reason);
  };
  step_json["outcome"] = format_status(describe_skip_reason(statuses));
  if (include_scaling && !statuses.empty()) step_json["measured"] = scaling_to_json(statuses[0].scaling);
  for (std::size_t i = 0; statuses.size() > 1 && i < statuses.size(); ++i) {
    Json& channel_json = step_json["by_channel"].emplace_back(
        Json{{"channel", statuses[i].channel_index},
             {"outcome", format_status(get_skip_reason_text(statuses[i].scaling.skip_reason))}});
    if (include_scaling) channel_json["measured"] = scaling_to_json(statuses[i].scaling);
  }
}

}  // namespace

std::string TraceStep::get_name() const {
  return role == Role::Transform ? descriptor->name : role == Role::CropOrPad ? "patch" : "retain_stats";
}

ChannelStatusList download_statuses(const Device& device, const std::vector<DeviceChannelStatus>& device_statuses) {
  ChannelStatusList statuses;
  for (const DeviceChannelStatus& device_status : device_statuses)
    statuses.push_back({device_status.channel_index, *device.to_host(device_status.scaling, 1)});
  return statuses;
}

std::string describe_skip_reason(const ChannelStatusList& statuses) {
  const bool is_applied = std::ranges::any_of(
      statuses, [](const ChannelStatus& status) { return status.scaling.skip_reason == SkipReason::None; });
  return std::string(is_applied || statuses.empty() ? "" : get_skip_reason_text(statuses[0].scaling.skip_reason));
}

Json anatomy_to_json(const Anatomy& anatomy) {
  return {{"array_axes", anatomy.get_axis_codes()},
          {"orientation_assumed", anatomy.is_orientation_assumed},
          {"spacing", anatomy.spacing},
          {"label_pairs", anatomy.label_pairs}};
}

Anatomy parse_anatomy(const Json& json) {
  Anatomy anatomy =
      Anatomy::from_axis_codes(json.at("array_axes").get<std::string>(), json.at("spacing").get<Vector>());
  anatomy.is_orientation_assumed = json.at("orientation_assumed");
  anatomy.label_pairs = json.at("label_pairs").get<LabelPairs>();
  check_label_pairs(anatomy.label_pairs);
  return anatomy;
}

std::vector<DeviceChannelStatus> Trace::apply(std::size_t step_index, const Device& device, Sample& sample) const {
  // Invalidate the caches at both StageRange boundaries, so that a run split at a boundary produces bit-identical
  // results.
  if (step_index == gpu_begin_index || step_index == shared_end_index) sample.invalidate_caches();
  ApplyContext context{device, sample};
  if (steps[step_index].is_applied)
    with_error_context(steps[step_index].get_name(), [&] { steps[step_index].sampled_transform.apply(context); });
  if (step_index + 1 == gpu_begin_index && sample.masked_channels) zero_outside_mask(device, sample);
  return std::move(context.channel_statuses);
}

void Trace::apply(std::size_t begin_index, std::size_t end_index, const Device& device, Sample& sample) const {
  for (std::size_t step_index = begin_index; step_index < end_index; ++step_index) apply(step_index, device, sample);
}

LabelPairs Trace::find_exchanged_pairs(std::size_t end_index) const {
  const auto exchange_count = std::ranges::count_if(steps | std::views::take(end_index), [](const TraceStep& step) {
    return step.sampled_transform.exchanges_labels;
  });
  return exchange_count % 2 == 1 ? anatomy.label_pairs : LabelPairs{};
}

std::optional<std::size_t> Trace::find_normalization_step(const std::vector<ChannelStatusList>& statuses) const {
  for (std::size_t step_index = steps.size(); step_index-- > 0;) {
    const TraceStep& step = steps[step_index];
    const bool is_normalization =
        step.is_applied && step.descriptor != nullptr && step.descriptor->group == Group::Norm;
    if (is_normalization && (statuses.empty() || describe_skip_reason(statuses[step_index]).empty())) return step_index;
  }
  return std::nullopt;
}

Json Trace::to_json(const std::vector<ChannelStatusList>& statuses) const {
  const std::optional<std::size_t> normalization_index = find_normalization_step(statuses);
  Json json{{"version", kFormatVersion},
            {"seed", sample_key.seed},
            {"step", sample_key.step},
            {"sample", sample_key.sample_index},
            {"config_hash", config_hash},
            {"anatomy", anatomy_to_json(anatomy)},
            {"normalization", normalization_index ? Json(steps[*normalization_index].get_name()) : Json()},
            {"transforms", Json::array()}};
  for (std::size_t step_index = 0; step_index < steps.size(); ++step_index) {
    const TraceStep& step = steps[step_index];
    if (step.role != TraceStep::Role::Transform && step.role != TraceStep::Role::Restore) continue;
    Json step_json = Json::object();
    if (step.descriptor != nullptr)
      step_json = {
          {"name", step.get_name()}, {"group", get_group_name(step.descriptor->group)}, {"fired", step.is_applied}};
    step_json["params"] = step.is_applied ? step.sampled_transform.parameters : Json::object();
    if (step.is_applied && !statuses.empty())
      add_statuses_to_json(step_json, statuses[step_index],
                           step.descriptor == nullptr || step.descriptor->group == Group::Norm);
    (step.descriptor != nullptr ? json["transforms"].emplace_back() : json["retain_stats"]) = std::move(step_json);
  }
  round_floats_to_shortest(json);
  return json;
}

}  // namespace augscope
