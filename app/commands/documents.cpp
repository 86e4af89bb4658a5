// The commands that print a document generated from the transform declarations: template, matrix, schema and reference.
#include "base/text.h"
#include "commands/commands.h"
#include "pipeline/presets.h"
#include "pipeline/reference_generator.h"
#include "transforms/registry.h"

namespace augscope {
namespace {

struct DocumentsOptions {
  TextOutput output;
  std::string backend = "gpu";
  std::string preset_name;
  std::string output_format = "table";
};

std::string format_config_template(const DocumentsOptions& options) {
  if (!options.preset_name.empty()) return std::string(get_presets().at(options.preset_name));
  return generate_config_template(options.backend == "gpu" ? Section::Gpu : Section::Cpu).dump(4) + "\n";
}

std::string format_operation_matrix(const DocumentsOptions& options) {
  Json operation_matrix = Json::object();
  std::map<std::string, std::string> group_by_operation;
  for (const Section section : {Section::Gpu, Section::Cpu}) {
    for (const TransformDescriptor& descriptor : get_transform_registry()) {
      if (descriptor.section != section) continue;
      if (group_by_operation.emplace(descriptor.operation_name, get_group_name(descriptor.group)).second)
        operation_matrix[descriptor.operation_name] = {{"GPU", nullptr}, {"CPU", nullptr}};
      operation_matrix[descriptor.operation_name][get_section_name(section)] = descriptor.name;
    }
  }
  if (options.output_format == "json") return operation_matrix.dump(2) + "\n";
  const std::string code_delimiter = options.output_format == "md" ? "`" : "";
  const auto format_cell = [&](const Json& name) {
    return name.is_null() ? "-" : fmt::format("{}{}{}", code_delimiter, name.get<std::string>(), code_delimiter);
  };
  std::vector<std::vector<std::string>> rows{{"Augmentation", "Group", "GPU", "CPU"}};
  for (const auto& [operation, transform_by_section] : operation_matrix.items())
    rows.push_back({operation, group_by_operation[operation], format_cell(transform_by_section["GPU"]),
                    format_cell(transform_by_section["CPU"])});
  if (options.output_format == "table") return format_aligned_table(rows);
  rows.insert(rows.begin() + 1, std::vector<std::string>(4, "---"));
  std::string table;
  for (const auto& row : rows) table += fmt::format("| {} |\n", join(row, " | "));
  return table;
}

}  // namespace

void add_document_commands(const Command& program) {
  const auto options = std::make_shared<DocumentsOptions>();
  const auto add_document_command = [&](const std::string& name, const std::string& description,
                                        std::string (*generate_text)(const DocumentsOptions&)) {
    Command command = program.add_subcommand(name, description);
    options->output.add_options(command);
    command.set_action(
        [options, generate_text] { return options->output.write_or_check_file(generate_text(*options)); });
    return command;
  };
  const Command template_command = add_document_command(
      "template", "Print a config with every transform at its defaults, or a preset", format_config_template);
  template_command.add_choice_option("--backend", options->backend, {"gpu", "cpu"}, "Config section to print");
  template_command.add_choice_option("--preset", options->preset_name, list_preset_names(),
                                     "Print this preset instead");
  add_document_command("matrix", "Print the GPU and CPU transform for each operation", format_operation_matrix)
      .add_choice_option("--format", options->output_format, {"table", "md", "json"}, "Output format");
  add_document_command("schema", "Print the JSON Schema of a config",
                       [](const DocumentsOptions& /*options*/) { return generate_config_schema().dump(1) + "\n"; });
  add_document_command("reference", "Print the transform reference in Markdown",
                       [](const DocumentsOptions& /*options*/) { return generate_reference_page(); });
}

}  // namespace augscope
