// Resolves the options of `augscope train` to a run directory, a pipeline, a preprocessed dataset and a split.
#pragma once

#include "datasets/preprocessed/dataset_preparation.h"
#include "pipeline/batch.h"
#include "runs/run_log.h"
#include "runs/train_options.h"
#include "training/distributed/distributed_environment.h"

namespace augscope {

/// The run that the options select. Constructing it writes no file.
struct RunSelection {
  std::string dataset_name;
  ConfigText config_text;
  std::shared_ptr<const Config> config;
  RunDirectory run_directory;
  /// The record of the run that is resumed; nullopt for a new run.
  std::optional<RunRecord> resumed_record;
  /// RunRecord::config_source for this run.
  std::string config_source;

  /// With `options.resume` and a preset, selects an existing run of another version of that preset, with the run's copy
  /// of the config. Throws InputError if the config file of an unfinished run was edited.
  RunSelection(const TrainOptions& options, RunLog& log);
};

struct RunInputs {
  /// A shared lock that keeps other processes from modifying the preprocessed arrays.
  std::optional<FileLock> dataset_lock;
  PreprocessOptions preprocess_options;
  Dataset dataset;
  Split split;
  RunSettings settings;  ///< The batch size is never 0.
  Pipeline pipeline;
  RunRecord record;  ///< Complete except for `segments`.

  /// Preprocesses the dataset if necessary. Throws InputError if the dataset, the split or the batch size is invalid.
  RunInputs(const TrainOptions& options, const RunSelection& selection, const DistributedEnvironment& environment,
            const Device& device, RunLog& log);
};

}  // namespace augscope
