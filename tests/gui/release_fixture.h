// The runs, datasets and configs that a released build wrote, for GUI tests.
#pragma once

#include <QTemporaryDir>

#include "base/files.h"
#include "ui/common/models/qstring_conversion.h"

namespace augscope::testing {

/// A temporary copy of the files that release fe6b0d3 stored, with the absolute paths in its JSON files updated.
struct ReleaseFixture {
  ReleaseFixture() {
    std::filesystem::copy(Path(AUGSCOPE_SOURCE_DIR) / "tests/released/fixtures/fe6b0d3", root_directory,
                          std::filesystem::copy_options::recursive);
    const std::vector<Path> paths(std::filesystem::recursive_directory_iterator(root_directory), {});
    for (const Path& path : paths) {
      if (path.extension() == ".json")
        write_file(path, {to_qstring(read_file(path, 1 << 20))
                              .replace("/tmp/augscope-fixtures", to_qstring(root_directory))
                              .toStdString()});
      // A run from another host counts as running if steps.jsonl was modified in the last 2 minutes.
      last_write_time(path, std::filesystem::file_time_type::clock::now() - std::chrono::hours(1));
    }
  }

  /// Returns the fold directory of the only run in the results directory `results_name`.
  [[nodiscard]] Path find_run_directory(const std::string& results_name) const {
    return std::filesystem::directory_iterator(root_directory / results_name / "Dataset001_Spheres")->path() / "fold_0";
  }

  QTemporaryDir temporary_directory;
  Path root_directory = temporary_directory.filePath("release").toStdString();
};

}  // namespace augscope::testing
