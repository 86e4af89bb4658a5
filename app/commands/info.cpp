#include <iostream>

#include "base/text.h"
#include "commands/commands.h"
#include "datasets/scan_source.h"
#include "io/file_formats.h"

namespace augscope {
namespace {

struct InfoOptions {
  std::string image_path;
  bool print_as_json = false;
};

int run_info_command(const InfoOptions& options) {
  const Volume volume = read_scan(options.image_path).image;
  const Grid& grid = volume.grid;
  const kernels::Moments& moments = volume.moments;
  print_warnings(volume.name, volume.warnings);
  if (options.print_as_json) {
    Json affine = grid.affine.rows;
    affine.push_back({0.0, 0.0, 0.0, 1.0});
    print_json({{"shape", grid.get_file_shape()},
                {"channels", volume.channel_count},
                {"spacing", grid.get_spacing()},
                {"orientation", grid.get_orientation_code()},
                {"affine", affine},
                {"min", moments.min},
                {"max", moments.max},
                {"mean", moments.count > 0 ? Json(moments.get_mean()) : Json()},
                {"warnings", volume.warnings}});
    return kExitSuccess;
  }
  const Vector origin = grid.affine.get_column(3);
  std::cout << format_aligned_table(
      {{"shape", format_dimensions(grid.get_file_shape())},
       {"channels", std::to_string(volume.channel_count)},
       {"spacing", format_dimensions(grid.get_spacing()) + " mm"},
       {"orientation", grid.get_orientation_code()},
       {"array axes", fmt::format("0 {}, 1 {}, 2 {}", grid.get_anatomical_axis_name(0),
                                  grid.get_anatomical_axis_name(1), grid.get_anatomical_axis_name(2))},
       {"origin", fmt::format("{}, {}, {} mm (RAS)", format_number(origin[0], 5), format_number(origin[1], 5),
                              format_number(origin[2], 5))},
       {"values", moments.count > 0
                      ? fmt::format("{:g} to {:g}, mean {:g}", moments.min, moments.max, moments.get_mean())
                      : "no finite values"}});
  return kExitSuccess;
}

}  // namespace

void add_info_command(const Command& program) {
  const auto options = std::make_shared<InfoOptions>();
  const Command command = program.add_subcommand("info", "Describe a scan's geometry and values");
  command.add_string_option("IMAGE", options->image_path, "A " + describe_file_formats() + " file",
                            Command::Requirement::Required);
  command.add_flag("--json", options->print_as_json, "Print JSON");
  command.set_action([options] { return run_info_command(*options); });
}

}  // namespace augscope
