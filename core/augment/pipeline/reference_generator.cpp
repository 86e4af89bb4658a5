#include "pipeline/reference_generator.h"

#include "base/text.h"
#include "config/schema.h"
#include "pipeline/config.h"
#include "transforms/registry.h"

namespace augscope {
namespace {

std::string format_parameter_row(const Parameter& parameter, const std::string& prefix) {
  return fmt::format("| `{}{}` | {} | {} | {} |\n", prefix, parameter.name,
                     parameter.is_required() ? "required" : "`" + parameter.default_value.dump() + "`",
                     parameter.type.describe(), parameter.description);
}

std::string format_parameter_rows(const ValueType& type, const std::string& prefix) {
  std::string rows;
  const bool is_variant = !type.fields.empty() && type.fields[0].name == "type";
  const std::string field_prefix =
      is_variant ? fmt::format("{}({}) ", prefix, type.fields[0].type.choices[0].get<std::string>()) : prefix;
  for (const Parameter& field : type.fields)
    rows +=
        format_parameter_row(field, field_prefix) + format_parameter_rows(field.type, field_prefix + field.name + ".");
  for (const ValueType& subtype : type.subtypes) rows += format_parameter_rows(subtype, prefix);
  return rows;
}

std::string format_parameter_table(const std::string& rows) {
  return rows.empty() ? "" : "\n| Key | Default | Values | Meaning |\n|---|---|---|---|\n" + rows;
}

/// Returns the table rows that are identical in at least 8 transforms, in order of first occurrence.
std::vector<std::string> find_common_parameter_rows() {
  std::vector<std::string> rows;
  for (const TransformDescriptor& descriptor : get_transform_registry()) {
    for (const Parameter& field : get_parameter_type(descriptor).fields)
      rows.push_back(format_parameter_row(field, ""));
  }
  std::vector<std::string> common_rows;
  for (const std::string& row : rows) {
    if (std::ranges::count(rows, row) >= 8 && std::ranges::count(common_rows, row) == 0) common_rows.push_back(row);
  }
  return common_rows;
}

std::string format_transform_reference(const TransformDescriptor& descriptor,
                                       const std::vector<std::string>& common_rows) {
  ValueType specific_type = get_parameter_type(descriptor);
  std::vector<std::string> common_keys;
  std::erase_if(specific_type.fields, [&](const Parameter& field) {
    const bool is_common = std::ranges::count(common_rows, format_parameter_row(field, "")) > 0;
    if (is_common) common_keys.push_back("`" + field.name + "`");
    return is_common;
  });
  return fmt::format("\n### {}\n\n![{}: input and two draws](gallery/{}.jpg)\n\nGroup {}. {}\n{}{}", descriptor.name,
                     descriptor.title, descriptor.name, get_group_name(descriptor.group), descriptor.summary,
                     format_parameter_table(format_parameter_rows(specific_type, "")),
                     common_keys.empty() ? "" : fmt::format("\n[Common keys](#common-keys): {}.\n", join(common_keys)));
}

}  // namespace

Json generate_config_schema() {
  Json schema{{"$schema", "http://json-schema.org/draft-07/schema#"}, {"title", "augscope config"}};
  schema.update(make_json_schema(make_config_type()));
  schema["anyOf"] = {{{"required", Json::array({"GPU"})}}, {{"required", Json::array({"CPU"})}}};
  return schema;
}

Json generate_config_template(Section section) {
  Json blocks = Json::object();
  for (const TransformDescriptor& descriptor : get_transform_registry()) {
    if (descriptor.section != section) continue;
    for (const Parameter& field : get_parameter_type(descriptor).fields) {
      // A block must not mix the two dialects, so the template omits the keys of the earlier dialect.
      if (field.name == "mix_in_out" || (field.name == "in_seg" && blocks[descriptor.name].contains("confine_prob")))
        continue;
      blocks[descriptor.name][field.name] = field.is_required() ? Json() : field.default_value;
    }
  }
  return {{get_section_name(section), blocks}};
}

std::string generate_reference_page() {
  const std::vector<std::string> common_rows = find_common_parameter_rows();
  std::string page = fmt::format(
      "# Transform reference\n\n<!-- Made by `augscope reference`. Edit the declarations in core/transforms, not this "
      "file. -->\n\nTransforms are listed in running order. Each picture shows a slice of the z-scored phantom and of "
      "two draws, with\ntheir ranges; some use stronger values than the defaults. Lengths are in voxels.\nArray axes "
      "0, 1 and 2 are the file's third, second and first axes, and x, y and z are array axes 2, 1 and "
      "0.\n[Configs](configs.md) explains the groups and how the transforms are put together.\n\n## Common keys\n{}",
      format_parameter_table(join(common_rows, "")));
  for (const Section section : {Section::Gpu, Section::Cpu}) {
    page += fmt::format("\n## The {} section\n", get_section_name(section));
    for (const TransformDescriptor& descriptor : get_transform_registry()) {
      if (descriptor.section == section) page += format_transform_reference(descriptor, common_rows);
    }
  }
  for (const Parameter& section : make_config_type().fields) {
    if (section.name == "pipeline" || section.name == "loss")
      page += fmt::format("\n## The {} section\n{}", section.name,
                          format_parameter_table(format_parameter_rows(section.type, "")));
  }
  return page;
}

}  // namespace augscope
