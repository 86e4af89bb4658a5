#include <chrono>
#include <iostream>
#include <numeric>

#include "base/system_resources.h"
#include "base/text.h"
#include "commands/commands.h"
#include "datasets/phantom/spine_phantom.h"
#include "datasets/preprocessed/stored_case.h"
#include "datasets/scan_source.h"
#include "image/label_values.h"
#include "ops/geometry.h"
#include "ops/scan_conversion.h"
#include "pipeline/batch.h"

namespace augscope {
namespace {

constexpr double kBytesPerMebibyte = 1 << 20;

struct BenchOptions {
  std::string config_path_or_preset;
  std::string image_path;
  std::string labels_path;
  std::string device_name = "auto";
  std::vector<int> batch_shape;
  std::uint64_t seed = 0;
  int batch_count = 50;
  int thread_count = 0;
  bool include_cpu_section = false;
  bool print_as_json = false;
};

template <class Function>
double measure_milliseconds(const Device& device, Function function) {
  const auto start_time = std::chrono::steady_clock::now();
  function();
  device.synchronize();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start_time).count();
}

Sample load_bench_sample(const BenchOptions& options, const Device& device) {
  const Path image_path = options.image_path;
  if (image_path.extension() != ".npz")
    return to_sample(device, read_scan(image_path, options.labels_path), NormalizationMode::ZScore);
  const LabelScheme empty_scheme;
  Sample sample = StoredCase(image_path.parent_path(), image_path.stem(), empty_scheme).read_full_sample();
  sample.labels.values = find_unique_labels(sample.labels.voxels.get(), sample.shape.size());
  return sample;
}

Batch make_bench_batch(const BenchOptions& options) {
  const Device device("cpu", options.thread_count);
  std::vector<int> batch_shape = options.batch_shape.empty() ? std::vector{2, 1, 128, 128, 128} : options.batch_shape;
  check_volume_size("the batch", batch_shape[2], batch_shape[3], batch_shape[4], 1.0 * batch_shape[0] * batch_shape[1]);
  Sample sample = options.image_path.empty()
                      ? to_sample(device, make_spine_phantom({batch_shape[2], batch_shape[3], batch_shape[4]}),
                                  NormalizationMode::ZScore)
                      : load_bench_sample(options, device);
  const Shape sample_shape = sample.shape;
  if (options.batch_shape.empty())
    batch_shape = {2, static_cast<int>(sample.channels.size()), sample_shape.d, sample_shape.h, sample_shape.w};
  const Shape patch_shape{batch_shape[2], batch_shape[3], batch_shape[4]};
  crop_or_pad(device, sample,
              {(sample_shape.d - patch_shape.d) / 2, (sample_shape.h - patch_shape.h) / 2,
               (sample_shape.w - patch_shape.w) / 2},
              patch_shape, {BorderMode::Mirror}, {BorderMode::Mirror});
  const std::vector<ChannelBuffer> source_channels = std::exchange(sample.channels, {});
  for (int channel = 0; channel < batch_shape[1]; ++channel)
    sample.channels.push_back(source_channels[channel % source_channels.size()]);
  return Batch::from_samples(device, std::vector(batch_shape[0], sample));
}

/// Returns the median time in milliseconds to copy `batch.image` once, which is a lower bound for any transform.
double measure_copy_milliseconds(const Device& device, const Batch& batch) {
  const int volume_count = batch.size * batch.channels;
  const Shape copy_shape = device.is_cuda() ? Shape{volume_count * batch.shape.d, batch.shape.h, batch.shape.w}
                                            : Shape{volume_count, batch.shape.d, batch.shape.h * batch.shape.w};
  std::array<double, 21> times_ms{};
  for (double& elapsed_ms : times_ms)
    elapsed_ms = measure_milliseconds(
        device, [&] { std::ignore = copy_box(device, batch.image.get(), copy_shape, copy_shape, {}, {}); });
  std::ranges::sort(times_ms);
  return times_ms[times_ms.size() / 2];
}

struct TransformTiming {
  double total_ms = 0;
  int sample_count = 0;
};

/// Times each transform in a separate pass, because synchronizing after each transform would inflate the batch timing.
std::vector<TransformTiming> measure_transform_timings(const BenchOptions& options, const Pipeline& pipeline,
                                                       const Device& device, const Batch& batch) {
  std::vector<TransformTiming> timings(pipeline.get_config().transforms.size());
  for (int sample_index = 0; sample_index < options.batch_count * batch.size; ++sample_index) {
    Sample sample = batch.get_sample(sample_index % batch.size);
    const Trace trace = pipeline.sample_trace(
        {options.seed, static_cast<std::uint64_t>(sample_index / batch.size), sample_index % batch.size}, batch.shape,
        batch.channels, sample.anatomy);
    for (std::size_t step_index = options.include_cpu_section ? 0 : trace.gpu_begin_index;
         step_index < trace.steps.size(); ++step_index) {
      const double elapsed_ms = measure_milliseconds(device, [&] { trace.apply(step_index, device, sample); });
      if (const TraceStep& step = trace.steps[step_index]; step.is_applied && step.transform_index >= 0)
        timings[step.transform_index] = {timings[step.transform_index].total_ms + elapsed_ms,
                                         timings[step.transform_index].sample_count + 1};
    }
  }
  return timings;
}

void print_timing_table(const Json& result) {
  std::cout << format_number(result["mean_ms"]) << " ms per batch of " << join(result["shape"], " x ") << " (median "
            << format_number(result["median_ms"]) << ", " << result["batches"] << " batches; "
            << result["device"].get<std::string>() << ")\n\n";
  std::vector<std::vector<std::string>> rows{{"transform", "ms per batch", "ms when applied"}};
  for (const auto& [transform_name, elapsed_ms] : result["transforms"].items()) {
    rows.push_back(
        {transform_name, format_number(elapsed_ms),
         result["when_fired"].contains(transform_name) ? format_number(result["when_fired"][transform_name]) : "-"});
  }
  std::cout << format_aligned_table(rows);
}

Json benchmark_batches(const BenchOptions& options, const Pipeline& pipeline, const Device& device, const Batch& batch,
                       double idle_memory_mb) {
  const auto measure_batch_milliseconds = [&](std::uint64_t step) {
    return measure_milliseconds(device, [&] {
      std::ignore = run_batch(pipeline, device, batch, {options.seed, step}, {options.include_cpu_section});
    });
  };
  for (int warmup_index = 0; warmup_index < 3; ++warmup_index)
    measure_batch_milliseconds(options.batch_count + warmup_index);
  std::vector<double> times_ms(options.batch_count);
  for (int step = 0; step < options.batch_count; ++step) times_ms[step] = measure_batch_milliseconds(step);
  std::ranges::sort(times_ms);

  Json result{{"mean_ms", std::reduce(times_ms.begin(), times_ms.end()) / options.batch_count},
              {"median_ms", times_ms[times_ms.size() / 2]},
              {"batches", options.batch_count},
              {"shape", {batch.size, batch.channels, batch.shape.d, batch.shape.h, batch.shape.w}},
              {"device", device.get_description()},
              {"threads", device.get_thread_count()},
              {"peak_memory_mb", std::lround(get_peak_memory_bytes() / kBytesPerMebibyte)},
              {"idle_memory_mb", std::lround(idle_memory_mb)},
              {"peak_gpu_memory_mb", device.take_peak_gpu_memory() >> 20U},
              {"copy_ms", measure_copy_milliseconds(device, batch)},
              {"transforms", Json::object()},
              {"when_fired", Json::object()}};
  const std::vector<TransformTiming> timings = measure_transform_timings(options, pipeline, device, batch);
  for (std::size_t transform_index = 0; transform_index < timings.size(); ++transform_index) {
    const TransformDescriptor& descriptor = *pipeline.get_config().transforms[transform_index].descriptor;
    if (descriptor.section == Section::Gpu || options.include_cpu_section)
      result["transforms"][descriptor.name] = timings[transform_index].total_ms / options.batch_count;
    if (timings[transform_index].sample_count > 0)
      result["when_fired"][descriptor.name] =
          timings[transform_index].total_ms / timings[transform_index].sample_count * batch.size;
  }
  return result;
}

int run_bench_command(const BenchOptions& options) {
  if (options.image_path.empty() && !options.labels_path.empty()) throw UsageError("--labels requires --image");
  const Device device(options.device_name, options.thread_count);
  const Pipeline pipeline(load_config_and_print_warnings(options.config_path_or_preset));
  const double idle_memory_mb = get_peak_memory_bytes() / kBytesPerMebibyte;
  const Batch batch = make_bench_batch(options);
  const Json result = device.with_memory_context(
      [&] { return benchmark_batches(options, pipeline, device, batch.to_device(device), idle_memory_mb); },
      [&] {
        return fmt::format("while timing {}. Free the GPU of other processes, or use a smaller --shape or --device cpu",
                           describe_batch(batch.size, batch.channels, batch.shape));
      });
  if (options.print_as_json) {
    print_json(result);
  } else {
    print_timing_table(result);
  }
  return kExitSuccess;
}

}  // namespace

void add_bench_command(const Command& program) {
  const auto options = std::make_shared<BenchOptions>();
  const Command command = program.add_subcommand("bench", "Time a config's GPU section, in total and per transform");
  command.add_string_option("--config", options->config_path_or_preset, "A config file or a preset name",
                            Command::Requirement::Required);
  command.add_integer_list_option("--shape", options->batch_shape, 5, 1,
                                  "B,C,D,H,W (default: 2,1,128,128,128, or a batch of 2 with the shape of --image)");
  command.add_integer_option("--batches", options->batch_count, 1, 1'000'000,
                             "Number of batches to time (default: 50)");
  command.add_string_option(
      "--image", options->image_path,
      "A scan or a preprocessed .npz case, cropped or mirrored to the shape (default: the phantom)");
  command.add_string_option("--labels", options->labels_path, "Label map of the image");
  command.add_integer_option("--seed", options->seed, "Random seed (default: 0)");
  command.add_flag("--cpu-section", options->include_cpu_section, "Run the CPU section first");
  command.add_flag("--json", options->print_as_json, "Print JSON");
  command.add_device_options(options->device_name, options->thread_count);
  command.set_action([options] { return run_bench_command(*options); });
}

}  // namespace augscope
