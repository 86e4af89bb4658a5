#include "pipeline/config.h"

#include "base/error.h"
#include "base/limits.h"
#include "base/text.h"
#include "config/hash.h"
#include "config/suggestions.h"
#include "pipeline/cross_checks.h"
#include "pipeline/migrate.h"
#include "pipeline/presets.h"
#include "transforms/regions.h"
#include "transforms/registry.h"

namespace augscope {
namespace {

void report_unknown_transform(const JsonNode& block, Section section, DiagnosticList& diagnostics) {
  std::string message = fmt::format("unknown transform {} in {}", quote_text(block.key), get_section_name(section));
  std::vector<std::string> suggestions;
  if (const TransformDescriptor* other_section_descriptor = find_transform_descriptor(block.key)) {
    message = fmt::format("{} belongs in the {} section", quote_text(block.key),
                          get_section_name(other_section_descriptor->section));
    for (const TransformDescriptor& descriptor : get_transform_registry()) {
      if (suggestions.empty() && descriptor.section == section &&
          descriptor.operation_name == other_section_descriptor->operation_name)
        suggestions = {descriptor.name};
    }
  } else if (suggestions = find_successor_names(block.key, section); suggestions.empty()) {
    suggestions = find_closest_transform_names(block.key, list_transform_names(section));
  }
  diagnostics.add_error_with_suggestions(block.key_span, message + format_suggestions(suggestions), suggestions);
}

/// Declares the top-level `key` in `root_params`. Returns the key's node, or nullptr if the key is absent or its value
/// is not an object.
const JsonNode* declare_section(const JsonNode& root, Params& root_params, const std::string& key) {
  root_params.read_value(key, types::make_object({}), nullptr, "");
  const JsonNode* node = root.find(key);
  return node != nullptr && node->value.is_object() ? node : nullptr;
}

void read_section(const JsonNode& node, Section section, ParseContext& context, Config& config) {
  Json& resolved_section = config.resolved_values[node.key] = Json::object();
  for (const JsonNode& block : node.children) {
    if (block.is_comment()) continue;
    const TransformDescriptor* descriptor = find_transform_descriptor(block.key);
    if (descriptor == nullptr || descriptor->section != section) {
      report_unknown_transform(block, section, context.diagnostics);
    } else if (!block.value.is_object()) {
      types::make_object({}).validate(block, block.key, context.diagnostics);
    } else {
      Params params(&block, block.key, context);
      config.transforms.push_back(ConfiguredTransform::from_params(*descriptor, params));
      resolved_section[block.key] = params.get_resolved_values();
    }
  }
}

bool contains_later_dialect_key(const JsonNode& node) {
  return !node.is_comment() &&
         (is_later_dialect_key(node.key) || std::ranges::any_of(node.children, contains_later_dialect_key));
}

void read_document(const JsonNode& root, ParseContext& context, Config& config) {
  report_duplicate_keys(root, context.diagnostics);
  config.uses_later_dialect = context.uses_later_dialect = contains_later_dialect_key(root);
  Params root_params(&root, "", context, true);
  for (const Section section : {Section::Cpu, Section::Gpu}) {
    if (const JsonNode* node = declare_section(root, root_params, std::string(get_section_name(section))))
      read_section(*node, section, context, config);
  }
  if (root.find("GPU") == nullptr && root.find("CPU") == nullptr) {
    context.diagnostics.add_error({root.span.begin, root.span.begin + 1},
                                  R"(a config must contain a "GPU" or a "CPU" section)");
  }

  Params pipeline_params(declare_section(root, root_params, "pipeline"), "pipeline", context, true);
  config.pipeline = PipelineSettings::from_params(
      pipeline_params,
      static_cast<int>(std::ranges::count_if(config.transforms, &ConfiguredTransform::is_normalization_scheme)));
  Params loss_params(declare_section(root, root_params, "loss"), "loss", context, true);
  config.consistency = ConsistencySettings::from_params(loss_params);
  config.resolved_values["pipeline"] = pipeline_params.get_resolved_values();
  config.resolved_values["loss"] = loss_params.get_resolved_values();
  root_params.read_value("$schema", types::make_string(), nullptr, "");
  root_params.report_unknown_keys();

  if (!config.pipeline.use_config_order)
    std::ranges::stable_sort(config.transforms, {}, &ConfiguredTransform::descriptor);
  config.layout = PipelineLayout::from_transforms(config.transforms, config.pipeline);
  run_cross_checks(config, root, context.diagnostics);
}

[[noreturn]] void throw_config_errors(const std::vector<Diagnostic>& diagnostics, const std::string& source_name) {
  std::vector<std::string> error_lines;
  for (const Diagnostic& diagnostic : diagnostics) {
    if (diagnostic.severity == Diagnostic::Severity::Error)
      error_lines.push_back(diagnostic.format_with_location(source_name));
  }
  throw ConfigError(join(error_lines, "\n"));
}

}  // namespace

int Config::get_transform_index(std::string_view transform_name) const {
  std::vector<std::string> transform_names;
  for (const ConfiguredTransform& transform : transforms) {
    if (transform.descriptor->name == transform_name) return static_cast<int>(transform_names.size());
    transform_names.push_back(transform.descriptor->name);
  }
  throw InputError(fmt::format("{} has no transform {}{}", source_name, quote_text(transform_name),
                               format_suggestions(find_closest_transform_names(transform_name, transform_names))));
}

double Config::compute_apply_probability(int transform_index) const {
  const Stage& stage = layout.find_stage(transform_index);
  const double gate_probability =
      stage.kind == Stage::Kind::Bucket ? stage.probability : transforms[transform_index].p_batch;
  return gate_probability * transforms[transform_index].p /
         (stage.select_one ? static_cast<double>(stage.transform_indices.size()) : 1);
}

bool Config::has_batch_shared_parameters(int transform_index) const {
  const ConfiguredTransform& transform = transforms[transform_index];
  if (transform.descriptor->section == Section::Cpu || transform.descriptor->probability_options.is_always_per_sample)
    return false;
  const bool is_in_bucket = layout.find_stage(transform_index).kind == Stage::Kind::Bucket;
  return is_in_bucket ? pipeline.same_on_batch && transform.same_on_batch
                      : pipeline.same_on_batch || transform.same_on_batch;
}

ConfigText ConfigText::find(const std::string& path_or_preset) {
  const Path path = path_or_preset;
  std::error_code error_code;
  if (const auto preset = get_presets().find(path_or_preset);
      preset != get_presets().end() && !is_regular_file(path, error_code)) {
    return {path_or_preset, std::string(preset->second), {}};
  }
  if (!exists(path, error_code) && !path.has_parent_path() && !path.has_extension()) {
    throw InputError(fmt::format("config {} is neither a file nor a preset. Available presets: {}",
                                 quote_text(path_or_preset), join(list_preset_names())));
  }
  return {path_or_preset, read_file(path, limits::kMaxConfigBytes), path.parent_path()};
}

ConfigCheckResult check_config(const ConfigText& input) {
  ParseContext context{.base_directory = input.base_directory};
  const auto config = std::make_shared<Config>();
  if (const std::optional<JsonNode> root = parse_json_document(input.text, context.diagnostics)) {
    if (!root->value.is_object()) {
      types::make_object({}).validate(*root, "a config", context.diagnostics);
    } else if (is_auglab_config(*root)) {
      context.diagnostics.add_error(
          {root->span.begin, root->span.begin + 1},
          "the config is in the AugLab format of June 2026; convert it with `augscope migrate OLD -o NEW`");
    } else {
      read_document(*root, context, *config);
      config->bank_digest = context.bank_digest;
      config->hash = compute_config_hash(*root, input.text);
    }
  }
  config->source_name = input.source;
  config->warnings = context.diagnostics.resolve_locations(input.text);
  return {context.diagnostics.get_error_count() == 0 ? config : nullptr, config->warnings};
}

std::shared_ptr<const Config> load_config(const ConfigText& input) {
  const ConfigCheckResult check_result = check_config(input);
  if (!check_result.config) throw_config_errors(check_result.diagnostics, input.source);
  return check_result.config;
}

JsonNode parse_config(const ConfigText& input) {
  DiagnosticList diagnostics;
  std::optional<JsonNode> root = parse_json_document(input.text, diagnostics);
  if (!root) throw_config_errors(diagnostics.resolve_locations(input.text), input.source);
  return *std::move(root);
}

ValueType make_config_type() {
  const auto make_section_type = [](Section section) {
    std::vector<Parameter> block_parameters;
    for (const TransformDescriptor& descriptor : get_transform_registry()) {
      if (descriptor.section == section)
        block_parameters.push_back({descriptor.name, get_parameter_type(descriptor), nullptr, descriptor.summary});
    }
    return types::make_object(std::move(block_parameters), true);
  };
  ParseContext context;
  Params pipeline_params(nullptr, "pipeline", context, true);
  std::ignore = PipelineSettings::from_params(pipeline_params, 0);
  Params loss_params(nullptr, "loss", context, true);
  std::ignore = ConsistencySettings::from_params(loss_params);
  return types::make_object(
      {{"GPU", make_section_type(Section::Gpu), nullptr,
        "Transforms applied to the batch on the selected device, which may be the CPU."},
       {"CPU", make_section_type(Section::Cpu), nullptr,
        "Transforms applied first, to each sample. This section crops the input to the patch shape."},
       {"pipeline", pipeline_params.get_declared_type(), nullptr,
        "The order, grouping and batch-level sampling of the transforms."},
       {"loss", loss_params.get_declared_type(), nullptr, "Settings of the training loss."},
       {"$schema", types::make_string(), nullptr,
        "The path or URL of the JSON Schema, for editors. SmaugLab does not accept this key."}},
      true);
}

}  // namespace augscope
