#include <iostream>

#include "analysis/bank_builder.h"
#include "base/error.h"
#include "base/text.h"
#include "commands/commands.h"
#include "datasets/raw/raw_dataset.h"
#include "datasets/scan_source.h"
#include "image/axis_permutation.h"
#include "labels/label_scheme.h"

namespace augscope {
namespace {

struct BankOptions {
  std::vector<std::string> scan_arguments;
  std::vector<std::string> dataset_arguments;
  std::vector<int> mass_matched_labels;
  std::string output_path;
  int class_count = 0;
  bool is_unpaired = false;
  bool overwrite = false;
};

struct BankSourceScan {
  std::string domain;
  Path image_path;
  Path labels_path;
  std::optional<int> ignore_label;
};

/// Appends channel 0 of each case of the raw dataset at `dataset_path` to `source_scans`. `labels_by_name` accumulates
/// the label names of all datasets; throws InputError if one name has two values, because curves are matched by value.
void append_dataset_sources(std::vector<BankSourceScan>& source_scans, const std::string& domain,
                            const Path& dataset_path, std::map<std::string, std::vector<int>>& labels_by_name) {
  const RawDataset dataset = RawDataset::open(dataset_path);
  throw_if_errors(dataset_path, dataset.errors);
  print_warnings(dataset_path, dataset.warnings);
  const LabelScheme scheme = dataset.is_data_list() ? LabelScheme{} : LabelScheme::from_json(dataset.dataset_json);
  for (const LabelScheme::Structure& structure : scheme.structures) {
    const std::vector<int>& expected_values =
        labels_by_name.emplace(to_lower_case(structure.name), structure.label_values).first->second;
    if (!std::ranges::is_permutation(expected_values, structure.label_values))
      throw InputError(fmt::format(
          "{}: label {} is {}, but {} in an earlier dataset. Renumber the labels of one dataset", dataset_path.string(),
          quote_text(structure.name), join(structure.label_values), join(expected_values)));
  }
  for (const RawCase& raw_case : dataset.cases)
    source_scans.push_back({domain, raw_case.image_paths[0], raw_case.label_path, scheme.ignore_label});
}

/// Reads `source_scan` in RAS axis order, so that registered scans are equal in layout, with kIgnoreLabel for its
/// ignore label.
Scan read_bank_scan(const BankSourceScan& source_scan) {
  Scan scan = read_scan(source_scan.image_path, source_scan.labels_path);
  if (scan.image.moments.is_constant())
    throw InputError(fmt::format("{}: the image is constant, so it has no contrast to transfer", scan.image.name));
  if (source_scan.ignore_label && std::erase(scan.labels.values, *source_scan.ignore_label) > 0) {
    std::replace(scan.labels.voxels.get(), scan.labels.voxels.get() + scan.image.grid.shape.size(),
                 static_cast<Label>(*source_scan.ignore_label), kIgnoreLabel);
    scan.labels.add_value(kIgnoreLabel);
  }
  return AxisPermutation::to_ras(scan.image.grid)(scan);
}

std::vector<BankSourceScan> collect_bank_sources(const BankOptions& options) {
  std::vector<BankSourceScan> source_scans;
  for (std::size_t i = 0; i + 2 < options.scan_arguments.size(); i += 3)
    source_scans.push_back({options.scan_arguments[i], options.scan_arguments[i + 1], options.scan_arguments[i + 2]});
  std::map<std::string, std::vector<int>> labels_by_name;
  for (std::size_t i = 0; i + 1 < options.dataset_arguments.size(); i += 2)
    append_dataset_sources(source_scans, options.dataset_arguments[i], options.dataset_arguments[i + 1],
                           labels_by_name);
  std::set<std::string> domains;
  for (const BankSourceScan& source_scan : source_scans) {
    if (source_scan.domain.empty() || source_scan.domain.find("__") != std::string::npos ||
        source_scan.domain.ends_with('_')) {
      throw UsageError(
          fmt::format("invalid domain name {}: must be non-empty, must not contain __ and must not end with _",
                      quote_text(source_scan.domain)));
    }
    if (source_scan.labels_path.empty())
      throw UsageError(fmt::format("--scan: the label map path of {} is empty", source_scan.image_path.string()));
    domains.insert(source_scan.domain);
  }
  if (domains.size() < 2)
    throw UsageError(
        fmt::format("a bank requires at least two domains from --scan or --dataset, got {}", domains.size()));
  return source_scans;
}

/// Groups scans with identical label maps, which are assumed to be co-registered. The caller loads one group at a time.
std::vector<std::vector<BankSourceScan>> group_registered_scans(const std::vector<BankSourceScan>& source_scans,
                                                                bool is_unpaired) {
  std::vector<std::vector<BankSourceScan>> scan_groups;
  std::map<std::pair<Index3, std::size_t>, std::size_t> group_index_by_labels;
  for (const BankSourceScan& source_scan : source_scans) {
    std::size_t group_index = scan_groups.size();
    if (const Scan scan = is_unpaired ? Scan{} : read_bank_scan(source_scan);
        scan.labels && scan.labels.values.back() > 0) {
      const Grid& grid = scan.image.grid;
      const std::string_view label_bytes(reinterpret_cast<const char*>(scan.labels.voxels.get()),
                                         grid.shape.size() * sizeof(Label));
      group_index =
          group_index_by_labels
              .emplace(std::pair(grid.get_file_shape(), std::hash<std::string_view>{}(label_bytes)), group_index)
              .first->second;
    }
    scan_groups.resize(std::max(scan_groups.size(), group_index + 1));
    scan_groups[group_index].push_back(source_scan);
  }
  return scan_groups;
}

int run_bank_command(const BankOptions& options) {
  const std::vector<BankSourceScan> source_scans = collect_bank_sources(options);
  if (is_regular_file(Path(options.output_path)) && !options.overwrite)
    throw InputError(options.output_path + " exists: add --overwrite to replace it");
  BankBuilder builder;
  for (const std::vector<BankSourceScan>& scan_group : group_registered_scans(source_scans, options.is_unpaired)) {
    std::vector<std::pair<std::string, Scan>> scans;
    for (const BankSourceScan& source_scan : scan_group) {
      const Scan& scan = scans.emplace_back(source_scan.domain, read_bank_scan(source_scan)).second;
      print_warnings(scan.image.name, scan.image.warnings);
    }
    builder.add_scans(scans);
  }
  const Bank bank =
      builder.build_bank(options.class_count, {options.mass_matched_labels.begin(), options.mass_matched_labels.end()});
  bank.save(options.output_path);
  std::cout << options.output_path << ": labels 0 to " << bank.class_count - 1 << ", from " << source_scans.size()
            << " scans\n";
  for (const auto& [domain_pair, curves] : bank.curves) {
    const auto& [source_domain, target_domain] = domain_pair;
    if (source_domain != target_domain)
      std::cout << "  " << source_domain << " to " << target_domain << ": "
                << (builder.has_paired_scans(source_domain, target_domain) ? "from registered scans"
                                                                           : "from distributions")
                << '\n';
  }
  return kExitSuccess;
}

}  // namespace

void add_bank_command(const Command& program) {
  const auto options = std::make_shared<BankOptions>();
  const Command command = program.add_subcommand("bank", "Build a bank for RandomDomainTransferGPU from labeled scans");
  command.add_string_list_option("--scan", options->scan_arguments, "DOMAIN IMAGE LABELS; may be repeated", 3);
  command.add_string_list_option("--dataset", options->dataset_arguments,
                                 "DOMAIN DIRECTORY of an nnU-Net raw dataset; may be repeated", 2);
  command.add_string_option("-o,--output", options->output_path, "The .npz file to write",
                            Command::Requirement::Required);
  command.add_integer_option("--classes", options->class_count, 1, 4096,
                             "Number of classes: compute curves for labels 0 to N - 1 (default: all labels)");
  command.add_integer_list_option("--by-mass", options->mass_matched_labels, 0, 0,
                                  "Labels whose contrast may invert between unregistered scans");
  command.add_flag("--unpaired", options->is_unpaired, "Do not treat scans with identical label maps as co-registered");
  command.add_flag("--overwrite", options->overwrite, "Replace the file if it exists");
  command.set_action([options] { return run_bank_command(*options); });
}

}  // namespace augscope
