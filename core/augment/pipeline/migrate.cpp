#include "pipeline/migrate.h"

#include "base/error.h"
#include "base/text.h"
#include "transforms/registry.h"

namespace augscope {
namespace {

using NameList = std::vector<std::string>;

/// The conversion rule for one AugLab GPU block.
struct MigrationRule {
  NameList successor_names;
  /// The keys that had an effect in AugLab, each delimited by spaces. Null for a block added after June 2026, for which
  /// every key that the successor accepts is copied.
  const char* effective_keys = nullptr;
};

// For the keys in `effective_keys`, the AugLab defaults of June 2026 equal the current defaults, except for
// RedistributeSegTransform.retain_stats.
const std::map<std::string, MigrationRule, std::less<>>& get_gpu_migration_rules() {
  static const std::map<std::string, MigrationRule, std::less<>> rules{
      {"FlipTransform", {{"RandomFlipTransformGPU"}, " flip_axis same_on_batch keepdim "}},
      {"AffineTransform", {{"RandomAffineGPU"}, " degrees translate scale shears resample "}},
      {"InverseTransform", {{"RandomInverseGPU"}, " regions retain_stats mix_prob "}},
      {"HistogramEqualizationTransform", {{"RandomHistogramEqualizationGPU"}, " regions retain_stats mix_prob "}},
      {"RedistributeSegTransform",
       {{"RandomRedistributeSegGPU"}, " retain_stats in_seg std_noise_range dilation_iterations_range "}},
      {"ScharrTransform", {{"RandomScharrGPU"}, " regions retain_stats mix_prob absolute "}},
      {"UnsharpMaskTransform", {{"RandomUnsharpMaskGPU"}, " regions mix_prob sigma unsharp_amount "}},
      {"RandomConvTransform", {{"RandomRandConvGPU"}, " regions retain_stats mix_prob kernel_sizes "}},
      {"ClampTransform", {{"RandomClampGPU"}, " regions retain_stats max_clamp_amount "}},
      {"GaussianNoiseTransform", {{"RandomGaussianNoiseGPU"}, " regions mean std "}},
      {"GaussianBlurTransform", {{"RandomGaussianBlurGPU"}, " regions sigma "}},
      {"BrightnessTransform", {{"RandomBrightnessGPU"}, " regions brightness_range "}},
      {"GammaTransform", {{"RandomGammaGPU"}, " regions retain_stats gamma_range "}},
      {"InvGammaTransform", {{"RandomInvGammaGPU"}, " regions retain_stats gamma_range "}},
      {"ContrastTransform", {{"RandomContrastGPU"}, " regions retain_stats contrast_range "}},
      {"FunctionTransform",
       {{"RandomLog1pGPU", "RandomSqrtGPU", "RandomSinGPU", "RandomExpGPU", "RandomSigmoidGPU"},
        " regions retain_stats "}},
      {"SimulateLowResTransform", {{"RandomLowResTransformGPU"}, " scale same_on_batch "}},
      {"AcqTransform", {{"RandomAcqTransformGPU"}, " scale same_on_batch "}},
      {"CropTransform", {{"RandomCropTransformGPU"}, " crop pos same_on_batch "}},
      {"BiasFieldTransform", {{"RandomBiasFieldGPU"}, " regions retain_stats coefficients "}},
      {"ZscoreNormalizationTransform", {{"ZscoreNormalizationGPU"}, " "}},
      {"SynthSeg", {{"RandomSynthSegGPU"}}},
      {"SynthSegTransform", {{"RandomSynthSegGPU"}}},
      {"RandomPALETTETransform", {{"RandomPaletteGPU"}}},
      {"ImageContrastV26_6_2GPUTransform", {{"RandomPaletteGPU"}}},
      {"DomainTransferTransform", {{"RandomDomainTransferGPU"}}},
  };
  return rules;
}

bool is_one_of(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::count(names, name) > 0;
}

bool transform_accepts_key(const std::string& transform_name, const std::string& key) {
  return std::ranges::count(get_parameter_type(*find_transform_descriptor(transform_name)).fields, key,
                            &Parameter::name) > 0;
}

/// Returns `key` in the current comment syntax, or nullopt if `key` is not a comment key.
std::optional<std::string> to_comment_key(const std::string& key) {
  if (key.starts_with("Comment")) return "_" + to_lower_case(key);
  return key.starts_with('_') ? std::optional(key) : std::nullopt;
}

/// Returns `block` with its AugLab keys renamed to the current names. A missing "p" is set to 0.
Json rename_legacy_keys(const Json& block) {
  Json result = Json::object();
  for (const auto& [key, value] : block.items())
    result[key == "probability" ? "p" : key == "shear" ? "shears" : key] = value;
  if (!result.contains("p")) result["p"] = 0;
  return result;
}

class AugLabConverter {
 public:
  void add_section(const Json& old_section, Section section) {
    if (!old_section.is_object())
      throw InputError(
          fmt::format("the {} section must be an object, got {}", get_section_name(section), old_section.type_name()));
    Json& converted_section = sections_[section] = sections_.contains(section) ? sections_[section] : Json::object();
    for (const auto& [key, block] : old_section.items()) {
      if (const std::optional<std::string> comment_key = to_comment_key(key)) {
        converted_section[*comment_key] = block;
      } else if (section == Section::Cpu && key == "mirror_axes") {
        if (!block.empty()) converted_section["MirrorTransform"] = {{"allowed_axes", block}};
      } else if (section == Section::Cpu && key == "retain_stats") {
        continue;
      } else if (!block.is_object()) {
        throw InputError(fmt::format("{} in the {} section must be an object of transform parameters, got {}",
                                     quote_text(key), get_section_name(section), block.type_name()));
      } else if (section == Section::Cpu) {
        add_cpu_block(key, rename_legacy_keys(block), old_section.value("retain_stats", Json(false)));
      } else {
        add_gpu_block(key, rename_legacy_keys(block));
      }
    }
  }

  [[nodiscard]] MigrationResult build_result() const {
    MigrationResult migration_result{Json::object(), notes_};
    for (const Section section : {Section::Gpu, Section::Cpu}) {
      if (!sections_.contains(section)) continue;
      const Json& blocks = sections_.at(section);
      Json& ordered_section = migration_result.config[get_section_name(section)] = Json::object();
      for (const auto& [key, value] : blocks.items()) {
        if (key.starts_with('_')) ordered_section[key] = value;
      }
      for (const std::string& name : list_transform_names(section)) {
        if (blocks.contains(name)) ordered_section[name] = blocks[name];
      }
    }
    if (!pipeline_json_.is_null()) migration_result.config["pipeline"] = pipeline_json_;
    return migration_result;
  }

 private:
  void add_cpu_block(const std::string& block_name, Json block, const Json& retain_stats) {
    NameList successor_names = find_successor_names(block_name, Section::Cpu);
    if (successor_names.empty()) successor_names = {block_name};
    if (find_transform_descriptor(successor_names[0]) == nullptr ||
        find_transform_descriptor(successor_names[0])->section != Section::Cpu)
      throw_unknown_transform(block_name, Section::Cpu);
    if (block_name == "ConvTransform")
      successor_names = {block.value("kernel_type", Json()) == "Laplace" ? "LaplaceConvTransform"
                                                                         : "ScharrConvTransform"};
    if (transform_accepts_key(successor_names[0], "retain_stats")) {
      if (block.value("retain_stats", retain_stats) != retain_stats)
        notes_.push_back(fmt::format(
            "{}.retain_stats had no effect in AugLab; the value of the section's retain_stats is used", block_name));
      block["retain_stats"] = retain_stats;
    }
    block.erase("kernel_type");
    if (block_name == "RedistributeTransform") block.erase("classes");
    if (block_name == "GammaTransform_invert") block.erase("p_invert_image");
    if (block_name == "SpatialTransform") {
      block.erase("p");
      block["mode_seg"] = "nearest";
    }
    insert_block(Section::Cpu, block_name, successor_names, block);
  }

  void add_gpu_block(const std::string& block_name, Json block) {
    if (block_name == "nnUNetSpatialTransform") {
      add_cpu_block("SpatialTransform", std::move(block), false);
    } else if (block_name == "RandomChooseXTransforms") {
      block.erase("p");
      pipeline_json_ = {{"mode", "random_order"}, {"random_choose", block}};
      notes_.emplace_back(
          R"(RandomChooseXTransforms was converted to pipeline.random_choose, with pipeline.mode "random_order")");
    } else if (is_one_of(block_name, {"ImageContrastGPUTransform", "PaletteSynthesisTransform"})) {
      notes_.push_back(fmt::format("{} was dropped: no current transform accepts the same keys", block_name));
    } else if (const auto rule = get_gpu_migration_rules().find(block_name); rule != get_gpu_migration_rules().end()) {
      add_block_by_rule(block_name, rule->second, block);
    } else {
      throw_unknown_transform(block_name, Section::Gpu);
    }
  }

  void add_block_by_rule(const std::string& block_name, const MigrationRule& rule, const Json& block) {
    static const std::map<Json, std::string> transform_by_kernel_type{{"Laplace", "RandomLaplaceGPU"},
                                                                      {"Scharr", "RandomScharrGPU"},
                                                                      {"UnsharpMask", "RandomUnsharpMaskGPU"},
                                                                      {"RandConv", "RandomRandConvGPU"},
                                                                      {"GaussianBlur", "RandomGaussianBlurGPU"}};
    const auto kernel_entry = transform_by_kernel_type.find(block.value("kernel_type", Json()));
    const bool has_kernel_override =
        kernel_entry != transform_by_kernel_type.end() && kernel_entry->second != rule.successor_names[0];
    const NameList successor_names = has_kernel_override ? NameList{kernel_entry->second} : rule.successor_names;
    Json migrated_block = Json::object();
    if (block_name == "RedistributeSegTransform") migrated_block["retain_stats"] = false;
    if (has_kernel_override && transform_accepts_key(successor_names[0], "retain_stats"))
      migrated_block["retain_stats"] = block_name == "ScharrTransform";
    NameList dropped_keys;
    for (const auto& [key, value] : block.items()) {
      const std::string rule_key =
          is_one_of(key, {"in_seg", "out_seg", "mix_in_out"}) && block_name != "RedistributeSegTransform" ? "regions"
                                                                                                          : key;
      const bool had_effect =
          rule.effective_keys == nullptr || key == "p" ||
          std::string_view(rule.effective_keys).find(" " + rule_key + " ") != std::string_view::npos;
      if (had_effect && transform_accepts_key(successor_names[0], key)) {
        migrated_block[key] = value;
      } else if (key != "kernel_type") {
        dropped_keys.push_back(key);
      }
    }
    if (!dropped_keys.empty())
      notes_.push_back(fmt::format("{}: dropped {}, which had no effect in AugLab", block_name, join(dropped_keys)));
    if (has_kernel_override)
      notes_.push_back(
          fmt::format("{} was converted to {} because of its kernel_type", block_name, successor_names[0]));
    insert_block(Section::Gpu, block_name, successor_names, migrated_block);
  }

  void insert_block(Section section, const std::string& block_name, const NameList& successor_names,
                    const Json& block) {
    for (const std::string& successor_name : successor_names) {
      if (sections_[section].contains(successor_name))
        throw InputError(
            fmt::format("{} and another block both convert to {}; remove one of them", block_name, successor_name));
      sections_[section][successor_name] = block;
    }
  }

  [[noreturn]] static void throw_unknown_transform(const std::string& block_name, Section section) {
    throw InputError(fmt::format("unknown AugLab transform {} in the {} section", quote_text(block_name),
                                 get_section_name(section)));
  }

  std::map<Section, Json> sections_;
  Json pipeline_json_;
  NameList notes_;
};

Section infer_flat_config_section(const Json& old_config) {
  int cpu_score = 0;
  for (const auto& [key, value] : old_config.items()) {
    if (is_one_of(key, {"SpatialCustomTransform", "ArtifactTransform", "ShapeTransform", "GammaTransform_invert"}))
      ++cpu_score;
    if (is_one_of(key, {"FlipTransform", "AffineTransform", "ScharrTransform", "AcqTransform",
                        "ZscoreNormalizationTransform"}))
      --cpu_score;
  }
  return cpu_score > 0 ? Section::Cpu : Section::Gpu;
}

bool has_legacy_block(const Json& section) {
  return section.is_object() && std::ranges::any_of(section.items(), [](const auto& item) {
           const Json& block = item.value();
           return !item.key().starts_with('_') &&
                  (find_transform_descriptor(item.key()) == nullptr || block.contains("probability") ||
                   block.contains("shear") || block.contains("kernel_type"));
         });
}

}  // namespace

std::vector<std::string> find_successor_names(std::string_view old_name, Section section) {
  if (section == Section::Gpu) {
    const auto rule = get_gpu_migration_rules().find(old_name);
    return rule != get_gpu_migration_rules().end() ? rule->second.successor_names : NameList{};
  }
  if (old_name == "ConvTransform") return {"ScharrConvTransform", "LaplaceConvTransform"};
  if (old_name == "FunctionTransform")
    return {"Log1pTransform", "SqrtTransform", "SinTransform", "ExpTransform", "SigmoidTransform"};
  return old_name == "GammaTransform_invert" ? NameList{"InvertedGammaTransform"} : NameList{};
}

bool is_auglab_config(const JsonNode& root) {
  int block_count = 0;
  int legacy_block_count = 0;
  const auto count_blocks = [&](const JsonNode& section) {
    for (const JsonNode& block : section.children) {
      if (!block.value.is_object() || block.key == "GPU" || block.key == "CPU") continue;
      ++block_count;
      if (block.find("probability") != nullptr && !block.key.ends_with("GPU")) ++legacy_block_count;
    }
  };
  count_blocks(root);
  for (const char* key : {"GPU", "CPU"}) {
    if (const JsonNode* section = root.find(key)) count_blocks(*section);
  }
  return 2 * legacy_block_count > block_count;
}

MigrationResult migrate_config(const Json& old_config) {
  if (!old_config.is_object())
    throw InputError(fmt::format("a config must be an object, got {}", old_config.type_name()));
  AugLabConverter converter;
  if (!old_config.contains("GPU") && !old_config.contains("CPU")) {
    converter.add_section(old_config, infer_flat_config_section(old_config));
    return converter.build_result();
  }
  if (!has_legacy_block(old_config.value("GPU", Json())) && !has_legacy_block(old_config.value("CPU", Json()))) {
    throw InputError("the config is already in the current format");
  }
  Json comment_entries = Json::object();
  for (const auto& [key, value] : old_config.items()) {
    if (key == "GPU" || key == "CPU") {
      converter.add_section(value, key == "GPU" ? Section::Gpu : Section::Cpu);
    } else if (const std::optional<std::string> comment_key = to_comment_key(key)) {
      comment_entries[*comment_key] = value;
    } else {
      throw InputError(fmt::format(
          R"(unknown top-level key {} in an AugLab config; expected "GPU", "CPU" or a comment key)", quote_text(key)));
    }
  }
  MigrationResult migration_result = converter.build_result();
  comment_entries.update(migration_result.config);
  migration_result.config = std::move(comment_entries);
  return migration_result;
}

}  // namespace augscope
