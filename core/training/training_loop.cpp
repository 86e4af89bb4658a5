#include "training/training_loop.h"

#include <ATen/ops/zeros.h>

#include "base/interrupt.h"
#include "base/text.h"
#include "metrics/segmentation_metrics.h"

namespace augscope {
namespace {

constexpr int kMaxReportsPerEpoch = 3;
constexpr double kDivergenceThreshold = 10;

std::string format_loss(double value) { return fmt::format("{:.4f}", value); }

}  // namespace

TrainingLoop::TrainingLoop(const TrainOptions& options, RunState& run_state, RunDirectory run_directory,
                           const Pipeline& pipeline, const Split& split, const ProcessGroup& process_group, RunLog& log,
                           int worker_count)
    : options_(options),
      run_state_(run_state),
      history_(run_state.history),
      settings_(run_state.settings),
      run_directory_(std::move(run_directory)),
      pipeline_(pipeline),
      process_group_(process_group),
      log_(log),
      worker_count_(worker_count),
      training_source_(run_state.dataset, split.train_ids, settings_.batch_size, &pipeline),
      validation_source_(run_state.dataset, split.validation_ids, settings_.batch_size, nullptr) {
  // A checkpoint stores a sum for every term, even before the first finite step and for a disabled term.
  for (const LossTerm& term : run_state_.train_step.get_loss_terms()) history_.epoch_sums.add_loss_term(term.name, 0);
  if (!process_group_.is_rank_zero()) return;
  run_directory_.truncate_logs(history_);
  step_log_.emplace(run_directory_.get_step_log_path());
}

SampleKey TrainingLoop::get_first_sample_key(std::uint64_t step) const {
  return {settings_.seed, step, process_group_.get_environment().get_first_sample_index(settings_.batch_size)};
}

void TrainingLoop::run() {
  if (history_.next_step == settings_.get_total_step_count()) abort_if_diverged();
  BatchLoader loader(training_source_, run_state_.train_step.get_device(), get_first_sample_key(history_.next_step),
                     process_group_.get_environment().get_local_batch_size(settings_.batch_size),
                     settings_.get_total_step_count() - history_.next_step, worker_count_);
  while (std::ssize(history_.epochs) < settings_.epoch_count) {
    run_epoch(loader);
    finish_epoch(validate_epoch());
  }
  save_checkpoint("final");
  if (process_group_.is_rank_zero()) remove(run_directory_.get_checkpoint_path("latest"));
}

void TrainingLoop::run_epoch(BatchLoader& loader) {
  const std::size_t epoch_index = history_.epochs.size();
  const std::uint64_t end_step = (epoch_index + 1) * settings_.steps_per_epoch;
  ProgressBar progress_bar(process_group_.is_rank_zero() ? fmt::format("Epoch {}", epoch_index) : "",
                           end_step - history_.next_step);
  for (std::uint64_t step = history_.next_step; step < end_step; ++step, progress_bar.advance()) {
    save_checkpoint_if_requested();
    const Stopwatch stopwatch;
    Batch batch;
    try {
      batch = loader.get_next_batch();
    } catch (const Error&) {
      // Classifying a non-finite step is a collective operation, and the other ranks have advanced to the next step.
      const bool can_save_checkpoint =
          process_group_.get_environment().world_size == 1 || !pending_step_ || !pending_step_->has_failed();
      if (step > 0 && can_save_checkpoint) save_checkpoint("latest");
      throw;
    }
    history_.epoch_sums.data_wait_seconds += stopwatch.get_elapsed_seconds();
    TrainStep::PendingStep current_step = run_state_.train_step.compute_gradients(batch, get_first_sample_key(step));
    finish_pending_step();
    run_state_.train_step.apply_update(current_step, settings_.compute_learning_rate(epoch_index));
    pending_step_ = std::move(current_step);
    if (step + 1 == end_step) finish_pending_step();
    history_.epoch_sums.duration_seconds += stopwatch.get_elapsed_seconds();
  }
}

void TrainingLoop::finish_pending_step() {
  if (!pending_step_) return;
  const std::size_t epoch_index = history_.epochs.size();
  const StepResult result = run_state_.train_step.read_result(*std::exchange(pending_step_, std::nullopt));
  Json log_entry{{"epoch", epoch_index}, {"step", history_.next_step}, {"loss", result.loss}};
  for (const LossTerm& term : run_state_.train_step.get_loss_terms())
    log_entry[term.name] = find_loss_term_value(result.loss_terms, term.name);
  log_entry["lr"] = settings_.compute_learning_rate(epoch_index);
  log_entry["cases"] = training_source_.get_batch_case_ids(settings_.seed, history_.next_step);
  EpochSums& sums = history_.epoch_sums;
  if (result.non_finite_cause.empty()) {
    ++sums.finite_step_count;
    sums.loss += result.loss;
    for (const auto& [name, value] : result.loss_terms) sums.add_loss_term(name, value);
    history_.divergence_counter = std::max(0.0, history_.divergence_counter - 0.1);
  } else {
    log_entry["verdict"] = result.non_finite_cause;
    report_non_finite_step(result);
  }
  if (step_log_) step_log_->write(dump_json(log_entry) + "\n");
  ++history_.next_step;
  if (!result.non_finite_cause.empty()) abort_if_diverged();
}

void TrainingLoop::abort_if_diverged() {
  const bool has_no_finite_step = history_.next_step == settings_.get_total_step_count() &&
                                  history_.non_finite_step_count == static_cast<std::int64_t>(history_.next_step);
  if (history_.divergence_counter < kDivergenceThreshold && !has_no_finite_step) return;
  save_checkpoint("latest");
  wait_for_checkpoint();
  throw InputError(
      fmt::format("training aborted after repeated non-finite losses: {} in {} steps. Their weight updates were "
                  "skipped. To find the cause, run augscope diagnose on {}",
                  history_.non_finite_step_count, history_.next_step, run_directory_.path.string()));
}

void TrainingLoop::report_non_finite_step(const StepResult& result) {
  ++history_.divergence_counter;
  ++history_.non_finite_step_count;
  const NonFiniteStepRecord record{
      run_directory_,          settings_.seed,
      history_.next_step,      training_source_.get_batch_case_ids(settings_.seed, history_.next_step),
      result.non_finite_cause, options_.precision_name};
  if (++history_.epoch_sums.non_finite_step_count <= kMaxReportsPerEpoch) {
    log_.log_info(fmt::format("non-finite loss: value={:g} verdict={} epoch={} seed={} step={} {} keys={}", result.loss,
                              result.non_finite_cause, history_.epochs.size(), record.seed, record.step,
                              result.diagnostic_text, join(record.case_ids, ",")));
  } else if (history_.epoch_sums.non_finite_step_count == kMaxReportsPerEpoch + 1) {
    log_.log_info("Further reports of non-finite losses are suppressed until the next epoch");
  }
  if (!process_group_.is_rank_zero() || exists(record.get_record_path())) return;
  create_directory_tree(run_directory_.get_non_finite_directory());
  CheckpointWriter writer;
  writer.write(record.get_weights_path(),
               {{"network_weights", writer.add_state_dict(run_state_.train_step.get_parameters())}});
  record.save(training_source_, pipeline_, run_state_.dataset.plans.patch_size);
  log_.log_info(
      fmt::format("Saved the batch, traces and weights of this step. To find the cause, run augscope diagnose on {}",
                  run_directory_.path.string()));
}

EpochMetrics TrainingLoop::validate_epoch() {
  const Stopwatch stopwatch;
  const std::size_t structure_count = run_state_.dataset.label_scheme.structures.size();
  const int step_count = settings_.validation_step_count;
  BatchLoader loader(
      validation_source_, run_state_.train_step.get_device(), get_first_sample_key(history_.epochs.size() * step_count),
      process_group_.get_environment().get_local_batch_size(settings_.batch_size), step_count, worker_count_);
  Tensor device_sums = at::zeros({1 + 2 * static_cast<std::int64_t>(structure_count)},
                                 at::dtype<double>().device(get_tensor_device(run_state_.train_step.get_device())));
  for (int step = 0; step < step_count; ++step) {
    save_checkpoint_if_requested();
    device_sums.add_(run_state_.train_step.validate_batch(loader.get_next_batch()));
  }
  const std::vector<double> host_sums = to_host_vector(device_sums);
  EpochMetrics epoch_metrics{.learning_rate = settings_.compute_learning_rate(history_.epochs.size()),
                             .validation_loss = host_sums[0] / step_count};
  for (std::size_t structure_index = 0; structure_index < structure_count; ++structure_index)
    epoch_metrics.dice_by_structure.push_back(2 * host_sums[1 + structure_index] /
                                              host_sums[1 + structure_count + structure_index]);
  epoch_metrics.end_timestamp =
      std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
  history_.epoch_sums.duration_seconds += stopwatch.get_elapsed_seconds();
  return epoch_metrics;
}

void TrainingLoop::finish_epoch(const EpochMetrics& validation_metrics) {
  const std::vector<LossTerm>& loss_terms = run_state_.train_step.get_loss_terms();
  std::set<std::string> enabled_term_names;
  for (const LossTerm& term : loss_terms) {
    if (term.is_enabled) enabled_term_names.insert(term.name);
  }
  const EpochSums sums = history_.epoch_sums;
  history_.finish_epoch(validation_metrics, enabled_term_names);
  const std::size_t completed_epoch_count = history_.epochs.size();
  const EpochMetrics& epoch_metrics = history_.epochs.back();
  const double remaining_seconds =
      epoch_metrics.duration_seconds * static_cast<double>(settings_.epoch_count - completed_epoch_count);
  log_.log_info(
      fmt::format("Epoch {}: train_loss {}{}, lr {}, {} ({} waiting for data){}", completed_epoch_count - 1,
                  format_loss(epoch_metrics.loss),
                  settings_.validation_step_count > 0 ? ", val_loss " + format_loss(epoch_metrics.validation_loss) : "",
                  format_number(epoch_metrics.learning_rate), format_duration(epoch_metrics.duration_seconds),
                  format_duration(epoch_metrics.data_wait_seconds),
                  remaining_seconds > 0 ? fmt::format(", {} remaining", format_duration(remaining_seconds)) : ""));
  if (const Device& device = run_state_.train_step.get_device(); device.is_cuda())
    log_.log_info(fmt::format("Peak GPU memory: {} MiB", device.take_peak_gpu_memory() >> 20U));
  std::vector<std::string> dice_texts;
  for (std::size_t structure_index = 0; structure_index < epoch_metrics.dice_by_structure.size(); ++structure_index)
    dice_texts.push_back(fmt::format("{} {}", run_state_.dataset.label_scheme.structures[structure_index].name,
                                     format_dice(epoch_metrics.dice_by_structure[structure_index])));
  if (settings_.validation_step_count > 0)
    log_.log_info(fmt::format("Pseudo Dice {}: {}", format_dice(epoch_metrics.mean_dice), join(dice_texts)));
  for (const LossTerm& term : loss_terms | std::views::drop(1)) {
    if (!term.is_enabled) continue;
    const double term_mean = find_loss_term_value(epoch_metrics.loss_terms, term.name);
    log_.log_info(fmt::format("{}: {} {} over {} batches, weight {:g}, contributing {} to train_loss", term.name,
                              term.log_label, format_loss(term.log_sign * term_mean), sums.finite_step_count,
                              term.weight, format_loss(term.weight * term_mean)));
  }
  if (history_.non_finite_step_count > 0)
    log_.log_info(fmt::format("Steps with a non-finite loss: {} in this epoch, {} in the run",
                              sums.non_finite_step_count, history_.non_finite_step_count));
  if (!process_group_.is_rank_zero()) return;
  run_directory_.write_epoch_log(history_);
  if (history_.find_best_ema_dice(completed_epoch_count) > history_.find_best_ema_dice(completed_epoch_count - 1))
    run_state_.save(run_directory_.get_checkpoint_path("best"));
}

std::vector<float> TrainingLoop::reduce_control_flags() {
  const bool is_save_interval_elapsed =
      process_group_.is_rank_zero() && checkpoint_stopwatch_.get_elapsed_seconds() >= options_.save_interval_seconds;
  std::vector<float> control_flags{is_interrupted() ? 1.0F : 0.0F, is_save_interval_elapsed ? 1.0F : 0.0F};
  if (process_group_.get_environment().world_size == 1) return control_flags;
  const Device& device = run_state_.train_step.get_device();
  const Tensor flag_sums = view_as_tensor(device, device.upload(control_flags), {2}).clone();
  process_group_.all_reduce_sum(flag_sums);
  auto wait_for_flags = process_group_.start_download(device, flag_sums);
  if (device.is_cuda()) std::swap(wait_for_flags, wait_for_pending_flags_);
  return wait_for_flags ? wait_for_flags() : std::vector<float>(2);
}

void TrainingLoop::save_checkpoint_if_requested() {
  const std::vector<float> control_flags = reduce_control_flags();
  const bool should_stop = control_flags[0] > 0;
  if (should_stop || control_flags[1] > 0) save_checkpoint("latest");
  if (!should_stop) return;
  wait_for_checkpoint();
  throw InterruptedError(fmt::format(
      "Interrupted by a signal. Saved a checkpoint before step {}. Continue with --resume.", history_.next_step));
}

void TrainingLoop::save_checkpoint(const std::string& checkpoint_name) {
  finish_pending_step();
  wait_for_pending_flags_ = nullptr;
  if (process_group_.is_rank_zero()) {
    run_state_.save(run_directory_.get_checkpoint_path(checkpoint_name));
    if (run_directory_.has_stale_best_checkpoint()) remove(run_directory_.get_checkpoint_path("best"));
  }
  checkpoint_stopwatch_ = {};
}

void TrainingLoop::wait_for_checkpoint() const { std::ignore = process_group_.all_reduce_sum({0.0}); }

}  // namespace augscope
