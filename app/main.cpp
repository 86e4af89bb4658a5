#include "base/text.h"
#include "commands/commands.h"

int main(int argc, char** argv) {
  using namespace augscope;
  const Command program("augscope", "Explore, check and run augmentation pipelines for 3D medical images.");
  program.add_version_flag(
      [] { return fmt::format("augscope {} ({})", AUGSCOPE_VERSION, Device("auto").get_description()); });
#ifndef AUGSCOPE_CORE_ONLY
  add_explorer_commands(program);
#endif
  for (const auto add_command : {add_info_command, add_augment_command, add_bank_command, add_audit_command})
    add_command(program);
  for (const auto add_command : {add_preprocess_command, add_train_command, add_diagnose_command, add_predict_command,
                                 add_evaluate_command, add_selftest_command})
    add_command(program);
  for (const auto add_command : {add_bench_command, add_validate_command, add_hash_command, add_layout_command,
                                 add_list_command, add_show_command, add_document_commands, add_migrate_command})
    add_command(program);
  return program.run(argc, argv);
}
