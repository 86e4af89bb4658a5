#include "pipeline/settings.h"

#include "base/error.h"
#include "base/limits.h"
#include "base/text.h"

namespace augscope {
namespace {

using Mode = PipelineSettings::Mode;

void read_buckets(Params& params, PipelineSettings& settings, int normalization_count) {
  settings.ta_bucket.probability =
      params.read_probability("ta_probability", 1.0, "The probability of running the bucket of TA transforms.");
  settings.ge_bucket.probability =
      params.read_probability("ge_probability", 1.0, "The probability of running the bucket of GE transforms.");
  settings.norm_probability = params.read_probability(
      "norm_probability", 1.0, "The probability of selecting one normalization when several are configured.");
  settings.ta_bucket.random_order =
      params.read_bool("ta_random_order", true, "Apply the transforms of the TA bucket in random order.");
  settings.ge_bucket.random_order =
      params.read_bool("ge_random_order", true, "Apply the transforms of the GE bucket in random order.");

  const auto warn_if_unused = [&](const char* key, bool is_unused, const std::string& reason) {
    if (is_unused && params.has_value(key)) params.report_warning(key, fmt::format("has no effect {}", reason));
  };
  warn_if_unused("ta_probability", settings.mode == Mode::Sequential, R"(when pipeline.mode is "sequential")");
  for (const char* key : {"ge_probability", "ta_random_order", "ge_random_order"}) {
    warn_if_unused(key, settings.mode != Mode::RandomOrder, R"(unless pipeline.mode is "random_order")");
  }
  warn_if_unused("norm_probability", normalization_count < 2, "with fewer than two normalizations");
}

std::optional<LabelPairs> read_label_pairs(Params& params) {
  const Json value = params.read_value(
      "label_pairs", types::make_list(types::make_fixed_list(types::make_integer(1, limits::kMaxLabel), 2)), nullptr,
      "The pairs of label values that a left-right flip exchanges. Null pairs the dataset's labels by name, and [] "
      "exchanges none, as SmaugLab does.");
  params.mark_as_extension("label_pairs");
  if (value.is_null()) return std::nullopt;
  auto label_pairs = value.get<LabelPairs>();
  try {
    check_label_pairs(label_pairs);
  } catch (const InputError& error) {
    params.report_error("label_pairs", fmt::format("is invalid: {}", error.what()));
  }
  return label_pairs;
}

}  // namespace

PipelineSettings PipelineSettings::from_params(Params& params, int normalization_count) {
  PipelineSettings settings;
  params.treat_null_as_default();
  settings.mode = params.read_choice<Mode>(
      "mode", {"sequential", "random_order", "random_order_ta"},
      "The pipeline structure. sequential: no buckets. random_order: one bucket for the TA transforms and one for the "
      "GE transforms. random_order_ta: a bucket for the TA transforms only.");
  if (settings.mode == Mode::RandomOrderTa)
    params.report_warning("mode", R"("random_order_ta" does not shuffle the TA transforms, despite its name)");
  settings.use_config_order = params.read_choice<bool>(
      "order", {"registry", "config"},
      "The execution order. registry: the order of `augscope list`. config: the order in the config file.");
  settings.same_on_batch = params.read_bool("same_on_batch", true,
                                            "Each stage samples whether it is applied, and its parameters, once per "
                                            "batch, regardless of the transform's same_on_batch.");
  const Json group_names = params.read_value(
      "shuffle", types::make_list(types::make_choice({"TA", "GE"})).with_order(ValueType::Order::Distinct),
      Json::array(), "Groups whose transforms are randomly permuted within the group for each batch.");
  for (const Json& group_name : group_names)
    settings.shuffled_groups.push_back(group_name == "TA" ? Group::Ta : Group::Ge);
  if (!group_names.empty() && settings.mode != Mode::Sequential)
    params.report_error("shuffle", fmt::format(R"(requires pipeline.mode "sequential", got {})",
                                               params.get_resolved_values()["mode"].dump()));
  params.read_object("random_choose", "The probability and ordering of each bucket.",
                     [&](Params& nested_params) { read_buckets(nested_params, settings, normalization_count); });
  const bool has_retain_stats =
      params.read_object("retain_stats",
                         "Restore each channel's statistics after the intensity transforms. An empty object {} enables "
                         "this with the defaults.",
                         [&](Params& nested_params) { settings.retain_stats.emplace(nested_params); });
  if (!has_retain_stats) settings.retain_stats.reset();
  settings.label_pairs = read_label_pairs(params);
  params.report_unknown_keys();
  return settings;
}

ConsistencySettings ConsistencySettings::from_params(Params& params) {
  ConsistencySettings settings;
  const auto read_consistency_block = [&](Params& nested_params) {
    settings = {
        nested_params.read_bool("enabled", false,
                                "Compare the predictions for the shared geometric output and for the final image."),
        nested_params.read_float("weight", types::make_number(0), 0.5,
                                 "The weight of the consistency loss. With 0, the loss is only logged."),
        nested_params.read_bool("detach_reference", true,
                                "Detach the prediction for the shared geometric output from the gradient computation."),
        nested_params.read_bool(
            "mask_occluded", true,
            "Exclude the voxels that RandomCropTransformGPU occluded from the loss. SmaugLab does not have this key.")};
  };
  params.read_object("consistency", "The consistency loss.", read_consistency_block, true);
  params.report_unknown_keys();
  return settings;
}

}  // namespace augscope
