// The training loop over steps and epochs, including logging, checkpointing and termination.
#pragma once

#include "base/progress.h"
#include "runs/non_finite_step_record.h"
#include "runs/run_log.h"
#include "training/batch_loader.h"
#include "training/run_state.h"
#include "training/run_training.h"

namespace augscope {

class TrainingLoop {
 public:
  /// All arguments passed by reference, except `split`, must outlive this object.
  TrainingLoop(const TrainOptions& options, RunState& run_state, RunDirectory run_directory, const Pipeline& pipeline,
               const Split& split, const ProcessGroup& process_group, RunLog& log, int worker_count);

  /// Trains until `settings_.epoch_count` epochs are complete and saves the final checkpoint. If any rank receives a
  /// signal, saves a checkpoint and throws InterruptedError.
  void run();

 private:
  [[nodiscard]] SampleKey get_first_sample_key(std::uint64_t step) const;
  void run_epoch(BatchLoader& loader);
  /// Logs `pending_step_`, if set, and increments `history_.next_step`.
  void finish_pending_step();
  void abort_if_diverged();
  void report_non_finite_step(const StepResult& result);
  [[nodiscard]] EpochMetrics validate_epoch();
  void finish_epoch(const EpochMetrics& validation_metrics);
  /// Returns two flags: whether any rank received a signal, and whether `save_interval_seconds` has elapsed on rank 0.
  /// With multiple GPUs, returns the flags of the previous call.
  [[nodiscard]] std::vector<float> reduce_control_flags();
  /// Saves a checkpoint if reduce_control_flags() reports a signal or an elapsed save interval. This is a collective
  /// operation: every rank must call it in the same order, so that all ranks stop at the same step.
  void save_checkpoint_if_requested();
  void save_checkpoint(const std::string& checkpoint_name);
  /// Blocks until rank 0 has saved its checkpoint. Call it before exiting: when one rank exits with a nonzero status,
  /// the launcher may kill the others.
  void wait_for_checkpoint() const;

  const TrainOptions& options_;
  RunState& run_state_;
  TrainingHistory& history_;
  const RunSettings& settings_;
  RunDirectory run_directory_;
  const Pipeline& pipeline_;
  const ProcessGroup& process_group_;
  RunLog& log_;
  int worker_count_;
  BatchSource training_source_;
  BatchSource validation_source_;
  std::optional<AppendOnlyFile> step_log_;
  Stopwatch checkpoint_stopwatch_;
  /// The step whose result has not been read. Reading is delayed by one step, so that the GPU has queued kernels while
  /// the host waits.
  std::optional<TrainStep::PendingStep> pending_step_;
  std::function<std::vector<float>()> wait_for_pending_flags_;
};

}  // namespace augscope
