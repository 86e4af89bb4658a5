#include <iostream>

#include "base/text.h"
#include "commands/commands.h"
#include "pipeline/reference_generator.h"
#include "transforms/registry.h"

namespace augscope {
namespace {

struct ListOptions {
  std::string backend;
  std::string group_name;
  bool print_as_json = false;
};

int run_list_command(const ListOptions& options) {
  const auto matches_filter = [](const std::string& filter, std::string_view name) {
    return filter.empty() || filter == to_lower_case(name);
  };
  Json entries = Json::array();
  std::vector<std::string> tables;
  for (const Section section : {Section::Cpu, Section::Gpu}) {
    std::vector<std::vector<std::string>> rows;
    for (const TransformDescriptor& descriptor : get_transform_registry()) {
      if (descriptor.section != section || !matches_filter(options.backend, get_section_name(section)) ||
          !matches_filter(options.group_name, get_group_name(descriptor.group)))
        continue;
      entries.push_back({{"name", descriptor.name},
                         {"backend", get_section_name(section)},
                         {"aug_id", descriptor.operation_name},
                         {"group", get_group_name(descriptor.group)},
                         {"position", get_index_in_section(descriptor)},
                         {"summary", descriptor.summary}});
      rows.push_back({fmt::format("  {}", get_index_in_section(descriptor)), descriptor.name,
                      std::string(get_group_name(descriptor.group)), descriptor.summary});
    }
    if (!rows.empty())
      tables.push_back(fmt::format("{} ({}), in pipeline order:\n{}", get_section_name(section), rows.size(),
                                   format_aligned_table(rows)));
  }
  if (options.print_as_json) {
    print_json(entries);
  } else {
    std::cout << join(tables, "\n");
  }
  return kExitSuccess;
}

}  // namespace

void add_list_command(const Command& program) {
  const auto options = std::make_shared<ListOptions>();
  const Command command = program.add_subcommand("list", "List the transforms in pipeline order");
  command.add_choice_option("--backend", options->backend, {"gpu", "cpu"}, "List only this section");
  command.add_choice_option("--group", options->group_name, {"geo", "occ", "ta", "ge", "norm"}, "List only this group");
  command.add_flag("--json", options->print_as_json, "Print JSON");
  command.set_action([options] { return run_list_command(*options); });
}

}  // namespace augscope
