#include <iostream>

#include "base/text.h"
#include "commands/commands.h"

namespace augscope {
namespace {

int run_layout_command(const std::string& config_path) {
  const std::shared_ptr<const Config> config = load_config_and_print_warnings(config_path);
  std::vector<std::vector<std::string>> rows{{"transform", "group", "probability", "parameters sampled"}};
  for (int transform_index = 0; transform_index < std::ssize(config->transforms); ++transform_index) {
    const TransformDescriptor& descriptor = *config->transforms[transform_index].descriptor;
    rows.push_back({descriptor.name, std::string(get_group_name(descriptor.group)),
                    format_number(config->compute_apply_probability(transform_index)),
                    config->has_batch_shared_parameters(transform_index) ? "per batch" : "per sample"});
  }
  std::cout << config->layout.describe_stages(config->transforms) << '\n' << format_aligned_table(rows);
  return kExitSuccess;
}

}  // namespace

void add_layout_command(const Command& program) {
  const auto config_path = std::make_shared<std::string>();
  const Command command = program.add_subcommand(
      "layout", "Print the stages that a config builds, and each transform's effective probability");
  command.add_string_option("FILE", *config_path, "A config file or a preset name", Command::Requirement::Required);
  command.set_action([config_path] { return run_layout_command(*config_path); });
}

}  // namespace augscope
