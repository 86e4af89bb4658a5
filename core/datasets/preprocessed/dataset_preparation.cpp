#include "datasets/preprocessed/dataset_preparation.h"

#include "base/error.h"
#include "base/text.h"
#include "datasets/phantom/phantom_dataset.h"
#include "datasets/preprocessed/dataset_splits.h"
#include "datasets/preprocessed/plans_update.h"
#include "datasets/preprocessed/preprocessing_cache.h"
#include "datasets/preprocessed/source_comparison.h"
#include "datasets/scan_source.h"

namespace augscope {
namespace {

bool is_phantom(const Path& source_path) { return source_path == kPhantomName && !exists(source_path); }

Dataset open_preprocessed_source(const PreprocessOptions& options) {
  Dataset dataset = Dataset::open(options.source_path, options.plans_selection);
  if (dataset.case_ids.empty())
    throw InputError(fmt::format("{} has no preprocessed cases; pass the raw dataset instead",
                                 dataset.get_array_directory().string()));
  if (options.resumed_run) return dataset;
  with_error_context(dataset.directory / "dataset.json", [&] { dataset.label_scheme.check_region_order(); });
  if (!options.overrides.allow_outdated_cache) check_source_unchanged(dataset, options.thread_count);
  return dataset;
}

}  // namespace

std::string resolve_dataset_name(const std::string& source_path, const PlansSelection& plans_selection) {
  if (is_phantom(source_path)) return make_dataset_name("Phantom");
  return is_preprocessed(source_path) ? Dataset::open(source_path, plans_selection).name
                                      : RawDataset::open(source_path).name;
}

bool is_preprocessed(const Path& source_path) {
  return exists(source_path / "dataset.json") && !RawDataset::is_raw_dataset(source_path);
}

Path get_preprocessed_directory(const Path& root_directory, const std::string& dataset_name) {
  return is_preprocessed(root_directory) ? root_directory : root_directory / dataset_name;
}

Dataset PreprocessOptions::prepare_dataset() const {
  Path raw_path = source_path;
  if (is_phantom(source_path)) {
    const std::string dataset_name = resolve_dataset_name(source_path, plans_selection);
    raw_path = get_output_directory(dataset_name) / "raw" / dataset_name;
    write_phantom_dataset(raw_path, thread_count);
  }
  Dataset dataset = is_preprocessed(raw_path) ? open_preprocessed_source(*this)
                                              : update_preprocessed_dataset(*this, RawDataset::open(raw_path));
  if (!resumed_run && !overrides.keep_plans) check_stored_arrays_fit_plans(dataset);
  return dataset;
}

Split PreprocessOptions::select_split(const Dataset& dataset, const std::string& fold_name) const {
  const DatasetSplits splits(dataset);
  return resumed_run ? splits.restore_split(fold_name, *resumed_run) : splits.load_checked_split(fold_name, overrides);
}

}  // namespace augscope
