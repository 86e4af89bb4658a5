#include "training/run_training.h"

#include "base/text.h"
#include "training/final_validation.h"
#include "training/run_inputs.h"
#include "training/training_loop.h"
#include "training/training_summary.h"

namespace augscope {
namespace {

/// Validates the TrainOptions, running the fastest checks first, and then runs the training loop and the final
/// validation.
class TrainingRun {
 public:
  explicit TrainingRun(const TrainOptions& options)
      : options_(options),
        environment_(DistributedEnvironment::from_environment()),
        device_(environment_.select_device(options.device_name, options.thread_count)),
        precision_name_(resolve_precision_name(options.precision_name, device_.is_cuda())),
        log_(environment_.rank == 0),
        selection_(options, log_),
        run_directory_(selection_.run_directory),
        rendezvous_(environment_, options.output_directory, options.timeout_seconds) {}

  Path run() {
    try {
      rendezvous_.run_startup(collect_shared_options(), [this] { start_up(); });
      device_.with_memory_context([this] { train_and_validate(); }, [this] { return describe_memory_error(); });
    } catch (const std::exception& error) {
      log_.log_to_file(error.what());
      throw;
    }
    return run_directory_.path;
  }

 private:
  /// Returns the options that must be equal on all ranks. Paths of inputs may differ, because start_up() compares their
  /// content.
  [[nodiscard]] Json collect_shared_options() const {
    Json values{{"the dataset", selection_.dataset_name},
                {"--config (its hash)", selection_.config->hash},
                {"--out", weakly_canonical(run_directory_.get_results_directory()).string()},
                {"--plans", options_.plans_selection.plans_name},
                {"--configuration", options_.plans_selection.configuration_name},
                {"--tag", options_.tag},
                {"--device", device_.is_cuda() ? "cuda" : "cpu"},
                {"--precision", precision_name_},
                {"--deterministic", options_.deterministic},
                {"--resume", options_.resume},
                {"--skip-validation", options_.skip_validation}};
    const Json settings = options_.settings.to_json();
    for (const auto& [option_name, value] : settings.items()) values["--" + option_name] = value;
    return values;
  }

  /// Loads the inputs, locks the run directory and connects the ranks.
  void start_up() {
    const RunInputs& inputs = inputs_.emplace(options_, selection_, environment_, device_, log_);
    identity_.emplace(inputs.settings, inputs.dataset, inputs.split, inputs.record, run_directory_,
                      device_.get_thread_count());
    rendezvous_.check_same_settings(identity_->get_values(), "preprocess the dataset");
    if (environment_.rank == 0) lock_run_directory();
    rendezvous_.exchange_values({}, "lock the run directory");
    checkpoint_path_ = run_directory_.find_resume_checkpoint();
    is_trained_ = checkpoint_path_ == run_directory_.get_checkpoint_path("final");
    is_evaluated_ = options_.skip_validation || (is_trained_ && exists(run_directory_.get_summary_path()));
    rendezvous_.check_same_settings(
        {{"the checkpoint in --out", checkpoint_path_ ? checkpoint_path_->filename().string() : "none"},
         {"the need for a final validation", !is_evaluated_}},
        "find the checkpoint");
    configure_torch(device_, inputs.record.deterministic);
    process_group_ = ProcessGroup(rendezvous_, device_);
  }

  void lock_run_directory() {
    run_directory_.check_model_metadata(inputs_->dataset);
    create_directory_tree(run_directory_.path);
    run_lock_.emplace(run_directory_.get_lock_path(), [this] {
      throw InputError(fmt::format("{} is in use by another run. Use --tag to train in a separate directory",
                                   run_directory_.path.string()));
    });
    if (!options_.resume) run_directory_.check_no_checkpoint();
    remove_temporary_files(run_directory_.path);
  }

  [[nodiscard]] std::string describe_memory_error() const {
    const Plans& plans = inputs_->dataset.plans;
    return fmt::format(
        "while training on {}. Free the GPU of other processes, {}lower --batch-size, use more GPUs, or choose --plans "
        "with a smaller patch",
        describe_batch(environment_.get_local_batch_size(inputs_->settings.batch_size),
                       static_cast<int>(plans.channel_normalizations.size()), plans.patch_size),
        options_.precision_name == "float32" ? "use --precision float16, " : "");
  }

  void write_run_metadata(std::uint64_t next_step) {
    run_directory_.write_model_metadata(inputs_->dataset);
    log_.open_log_file(run_directory_.path);
    log_.log_warnings({run_directory_.save_config(selection_.config_text, *selection_.config)});
    RunRecord& record = inputs_->record;
    const std::vector<std::string> changes = record.append_segment(
        {next_step, device_.get_name(), precision_name_, environment_.world_size, *record.deterministic},
        selection_.resumed_record);
    if (!changes.empty()) log_.log_info(fmt::format("Changed from step {} on: {}", next_step, join(changes)));
    if (const LabelScheme& scheme = inputs_->dataset.label_scheme; scheme.has_regions() && scheme.ignore_label &&
                                                                   !is_trained_ && selection_.resumed_record &&
                                                                   !selection_.resumed_record->segments)
      log_.log_info(fmt::format(
          "From step {} on, the cross-entropy is averaged over the regions, as in nnU-Net 2.9, so the loss is lower",
          next_step));
    // An attempt that ended without a checkpoint may have had other data.
    if (!checkpoint_path_) remove_all(run_directory_.get_non_finite_directory());
    run_directory_.write_record(record);
    inputs_->dataset.register_run(run_directory_.path);
    identity_->save_array_identities();
  }

  void log_run_summary(const TrainingHistory& history) {
    const RunSettings& settings = inputs_->settings;
    const Split& split = inputs_->split;
    const Shape patch_shape = inputs_->dataset.plans.patch_size;
    log_.log_info(fmt::format(
        "{} in {}", history.next_step > 0 ? fmt::format("Resuming at step {}", history.next_step) : "Training",
        run_directory_.path.string()));
    log_.log_info(fmt::format(
        "{} cases for training and {} for validation; batches of {} x {}; {} epochs of {} steps; seed {}; {}{}",
        split.train_ids.size(), split.validation_ids.size(), settings.batch_size,
        format_dimensions(Index3{patch_shape.d, patch_shape.h, patch_shape.w}), settings.epoch_count,
        settings.steps_per_epoch, settings.seed,
        environment_.world_size > 1 ? fmt::format("{} processes, each on ", environment_.world_size) : "",
        device_.get_description()));
    if (options_.device_name == "auto") log_.log_warnings(Device::describe_unsupported_gpus());
    log_.log_warnings(split.warnings);
    log_augmentation_summary(inputs_->dataset, split.train_ids[0], inputs_->pipeline, log_);
  }

  /// Throws InputError if the fold now has cases that the finished run has not used.
  void reject_added_cases() const {
    const Split current_split = inputs_->dataset.load_split(inputs_->settings.fold);
    std::set<std::string> added_ids(current_split.train_ids.begin(), current_split.train_ids.end());
    added_ids.insert(current_split.validation_ids.begin(), current_split.validation_ids.end());
    for (const std::string& case_id : inputs_->split.train_ids) added_ids.erase(case_id);
    for (const std::string& case_id : inputs_->split.validation_ids) added_ids.erase(case_id);
    if (!added_ids.empty())
      throw InputError(
          fmt::format("the run in {} finished without the cases {}, which were added after it started. To train "
                      "on all cases, add --tag",
                      run_directory_.path.string(), join_truncated(added_ids)));
  }

  [[nodiscard]] int get_worker_count() const {
    if (options_.worker_count >= 0) return options_.worker_count;
    return device_.is_cuda() ? std::clamp(device_.get_thread_count() - 1, 1, 16) : 1;
  }

  void wait_at_barrier() const { std::ignore = process_group_.all_reduce_sum({0.0}); }

  void train_and_validate() {
    const RunInputs& inputs = *inputs_;
    const bool is_rank_zero = process_group_.is_rank_zero();
    TrainStep train_step(
        inputs.dataset.plans, inputs.dataset.label_scheme, inputs.pipeline,
        {inputs.settings.batch_size, device_, parse_precision(precision_name_, device_), process_group_});
    RunState run_state{inputs.dataset, train_step, inputs.settings, *identity_, {}};
    if (checkpoint_path_) {
      run_state.load(*checkpoint_path_);
    } else {
      if (is_rank_zero) train_step.get_parameters().initialize(inputs.settings.seed, inputs.settings.fold);
      process_group_.all_reduce_sum(train_step.get_parameters().get_flat_tensor());
    }
    wait_at_barrier();
    if (is_trained_ && is_evaluated_) {
      reject_added_cases();
      log_.log_info("The run is already finished: " + run_directory_.path.string());
      return;
    }
    if (is_rank_zero) write_run_metadata(run_state.history.next_step);
    if (!is_trained_) {
      if (is_rank_zero) log_run_summary(run_state.history);
      if (is_rank_zero) remove_all(run_directory_.get_summary_path().parent_path());
      TrainingLoop(options_, run_state, run_directory_, inputs.pipeline, inputs.split, process_group_, log_,
                   get_worker_count())
          .run();
      wait_at_barrier();
    }
    if (!is_evaluated_)
      validate_cases(inputs.dataset, inputs.split.validation_ids, run_directory_, device_, options_.precision_name,
                     process_group_, log_);
    log_.log_info("The run is finished: " + run_directory_.path.string());
  }

  const TrainOptions& options_;
  DistributedEnvironment environment_;
  Device device_;
  std::string precision_name_;  ///< Never "auto".
  RunLog log_;
  RunSelection selection_;
  const RunDirectory& run_directory_;
  Rendezvous rendezvous_;

  // start_up() sets the following members.
  std::optional<RunInputs> inputs_;
  std::optional<RunIdentity> identity_;
  std::optional<FileLock> run_lock_;
  std::optional<Path> checkpoint_path_;
  bool is_trained_ = false;
  bool is_evaluated_ = false;
  ProcessGroup process_group_;
};

}  // namespace

Path run_training(const TrainOptions& options) { return TrainingRun(options).run(); }

}  // namespace augscope
