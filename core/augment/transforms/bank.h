// A domain transfer bank, which stores one intensity curve per class for each (source, target) domain pair.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/files.h"

namespace augscope {

struct Bank {
  std::vector<std::string> domain_names;
  int class_count = 0;
  int point_count = 0;
  /// The curves of each (source, target) domain pair: `class_count` curves of `point_count` values each, mapping [0, 1]
  /// to [0, 1].
  std::map<std::pair<std::string, std::string>, std::vector<float>> curves;
  /// 16 hex digits that identify the domain names and curves, regardless of the file's name and compression. Only
  /// load() sets it.
  std::string digest;

  /// Reads a bank in SmaugLab's .npz format. Throws InputError, naming `path` and the invalid member.
  [[nodiscard]] static Bank load(const Path& path);
  /// Writes the bank to `path` atomically in SmaugLab's .npz format. Throws EnvironmentError if the write fails.
  void save(const Path& path) const;
};

}  // namespace augscope
