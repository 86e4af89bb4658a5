// Options of augscope-explorer, which `augscope explore` and `augscope gallery` validate and forward.
#pragma once

#include "base/text.h"
#include "cli/command.h"
#include "io/file_formats.h"

namespace augscope {

struct ExploreOptions {
  std::string input_path;
  std::string labels_path;
  std::string config_path_or_preset = "default";
  std::string device_name = "auto";
  std::string screenshot_path;
  std::string plans_path;
  /// The initial random seed. With the default preset, seed 22 applies a rotation, a contrast change, a crop and a
  /// normalization.
  std::uint64_t seed = 22;
  int thread_count = 0;
  std::string gallery_path;
  std::string sweep_argument;
  std::string plane_name = "widest";
  int cell_count = 24;
  bool overwrite = false;

  static constexpr const char* kExploreDescription = "Open the explorer";
  static constexpr const char* kGalleryDescription =
      "Write a grid of previews over seeds or a parameter sweep; requires no display";

  void add_common_options(const Command& command, const std::string& directory_kinds) {
    command.add_string_option(
        "IMAGE", input_path,
        fmt::format("A {} file, or {} (default: the built-in phantom)", describe_file_formats(), directory_kinds));
    command.add_string_option("--labels", labels_path, "Label map of the image");
    command.add_string_option("--config", config_path_or_preset, "A config file or a preset name");
    command.add_integer_option("--seed", seed, fmt::format("Initial random seed (default: {})", seed));
    command.add_string_option("--plans", plans_path,
                              "An nnU-Net plans file: show the patches that the trainer would sample");
    command.add_flag("--overwrite", overwrite, "Replace the PNG file if it exists");
    command.add_device_options(device_name, thread_count);
  }

  void add_explore_options(const Command& command) {
    add_common_options(command, "a dataset, a run or an audit");
    command.add_string_option("--screenshot", screenshot_path,
                              "Save the window to this PNG file once the preview is ready, and exit");
  }

  void add_gallery_options(const Command& command) {
    add_common_options(command, "a dataset");
    command.add_string_option("-o,--out", gallery_path, "The PNG file to write", Command::Requirement::Required);
    command.add_integer_option("--count", cell_count, 1, 400, "Number of images (default: 24)");
    command.add_string_option("--sweep", sweep_argument, "NAME.KEY=FROM:TO varies that parameter instead of the seed");
    command.add_choice_option("--plane", plane_name, {"widest", "axial", "coronal", "sagittal"},
                              "Anatomical plane of the images");
  }
};

}  // namespace augscope
