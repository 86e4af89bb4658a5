#include "base/system_resources.h"

#include <omp.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

namespace augscope {
namespace {

int apply_cpu_quota(int thread_count, double quota_microseconds, double period_microseconds) {
  return quota_microseconds > 0 && period_microseconds > 0
             ? std::min(thread_count, static_cast<int>(std::ceil(quota_microseconds / period_microseconds)))
             : thread_count;
}

/// Returns the directories of this process's cgroups and their ancestors, each of which may set a limit. cgroup v1 has
/// one hierarchy per controller.
std::vector<std::filesystem::path> list_cgroup_directories() {
  std::vector<std::filesystem::path> directories;
  std::ifstream cgroup_file("/proc/self/cgroup");
  for (std::string hierarchy_id, controller, cgroup_path; std::getline(cgroup_file, hierarchy_id, ':') &&
                                                          std::getline(cgroup_file, controller, ':') &&
                                                          std::getline(cgroup_file, cgroup_path);) {
    std::filesystem::path directory = "/sys/fs/cgroup/" + controller;
    for (const auto& component : std::filesystem::path(cgroup_path))
      directories.push_back(directory /= component.relative_path());
  }
  return directories;
}

}  // namespace

int get_available_thread_count() {
  int thread_count = omp_get_num_procs();
  double quota_microseconds = 0;
  double period_microseconds = 0;
  for (const std::filesystem::path& cgroup_directory : list_cgroup_directories()) {
    if (std::ifstream(cgroup_directory / "cpu.max") >> quota_microseconds >> period_microseconds ||
        (std::ifstream(cgroup_directory / "cpu.cfs_quota_us") >> quota_microseconds &&
         std::ifstream(cgroup_directory / "cpu.cfs_period_us") >> period_microseconds))
      thread_count = apply_cpu_quota(thread_count, quota_microseconds, period_microseconds);
  }
  return thread_count;
}

double get_peak_memory_bytes() {
  // Read VmHWM, because the ru_maxrss of getrusage() includes the peak inherited from the parent process.
  std::ifstream status_file("/proc/self/status");
  for (std::string token; status_file >> token && token != "VmHWM:";) {
  }
  double peak_memory_kib = 0;
  status_file >> peak_memory_kib;
  return 1024 * peak_memory_kib;
}

double get_available_memory_bytes() {
  double available_bytes = static_cast<double>(sysconf(_SC_PHYS_PAGES)) * static_cast<double>(sysconf(_SC_PAGESIZE));
  double limit_bytes = 0;
  for (const std::filesystem::path& cgroup_directory : list_cgroup_directories()) {
    if (std::ifstream(cgroup_directory / "memory.max") >> limit_bytes ||
        std::ifstream(cgroup_directory / "memory.limit_in_bytes") >> limit_bytes)
      available_bytes = std::min(available_bytes, limit_bytes);
  }
  return available_bytes;
}

}  // namespace augscope
