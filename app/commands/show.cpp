#include <iostream>

#include "base/error.h"
#include "base/text.h"
#include "commands/commands.h"
#include "config/suggestions.h"
#include "pipeline/reference_generator.h"
#include "transforms/registry.h"

namespace augscope {
namespace {

void print_fields(const ValueType& type, const std::string& indent) {
  for (const Parameter& field : type.fields) {
    const bool is_type_selector = field.name == "type";
    std::cout << indent << field.name << " = "
              << (is_type_selector      ? field.type.describe()
                  : field.is_required() ? "REQUIRED"
                                        : field.default_value.dump())
              << '\n';
    if (!is_type_selector)
      std::cout << indent << "    " << field.description << '\n'
                << indent << "    Type: " << field.type.describe() << '\n';
    print_fields(field.type, indent + "    ");
  }
  for (const ValueType& nested_type : type.subtypes) print_fields(nested_type, indent);
}

int run_show_command(const std::string& transform_name) {
  const TransformDescriptor* descriptor = find_transform_descriptor(transform_name);
  if (descriptor == nullptr) {
    std::vector<std::string> transform_names = list_transform_names(Section::Gpu);
    std::ranges::move(list_transform_names(Section::Cpu), std::back_inserter(transform_names));
    throw InputError(fmt::format("unknown transform {}{}", quote_text(transform_name),
                                 format_suggestions(find_closest_transform_names(transform_name, transform_names))));
  }
  const ValueType parameter_type = get_parameter_type(*descriptor);
  std::cout << transform_name << "  (" << get_section_name(descriptor->section) << ", group "
            << get_group_name(descriptor->group) << ", position " << get_index_in_section(*descriptor) << ", aug_id "
            << descriptor->operation_name << ")\n  " << descriptor->summary << "\n\n  parameters ("
            << parameter_type.fields.size() << "):\n";
  print_fields(parameter_type, "    ");
  return kExitSuccess;
}

}  // namespace

void add_show_command(const Command& program) {
  const auto transform_name = std::make_shared<std::string>();
  const Command command = program.add_subcommand("show", "Describe a transform and its parameters");
  command.add_string_option("NAME", *transform_name, "A name from `augscope list`", Command::Requirement::Required);
  command.set_action([transform_name] { return run_show_command(*transform_name); });
}

}  // namespace augscope
