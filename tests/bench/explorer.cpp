// Benchmarks the explorer window on a scan. Usage: explorer_bench [IMAGE LABELS | soak]. Requires a display.
#include <iostream>

#include "base/progress.h"
#include "base/system_resources.h"
#include "base/text.h"
#include "gui/explorer_fixture.h"

using namespace augscope;

int main(int argc, char** argv) {
  setenv("KMP_BLOCKTIME", "1", 0);
  set_default_opengl_format();
  const QApplication application(argc, argv);
  theme::apply_color_scheme();
  testing::ExplorerFixture explorer;
  double max_stall_seconds = 0;
  Stopwatch tick_stopwatch;
  QTimer tick_timer;
  QObject::connect(&tick_timer, &QTimer::timeout, [&] {
    max_stall_seconds = std::max(max_stall_seconds, std::exchange(tick_stopwatch, {}).get_elapsed_seconds());
  });
  tick_timer.start(2);
  const auto measure_action = [&](const char* action_name, int iteration_count,
                                  const std::function<void(int)>& action) {
    const Stopwatch stopwatch;
    for (int iteration = 0; iteration < iteration_count; ++iteration) {
      action(iteration);
      while (explorer.job_tracker.is_busy()) QApplication::processEvents(QEventLoop::WaitForMoreEvents);
      QApplication::processEvents();
    }
    std::cout << action_name << ": " << std::lround(1000 * stopwatch.get_elapsed_seconds() / iteration_count)
              << " ms; longest event loop stall: " << std::lround(1000 * std::exchange(max_stall_seconds, 0))
              << " ms\n";
    return stopwatch.get_elapsed_seconds() / iteration_count;
  };
  ViewState& view_state = explorer.window.get_view_state();
  if (argc == 3) measure_action("Open", 1, [&](int /*iteration*/) { explorer.input.open_scan(argv[1], argv[2]); });
  if (argc == 2) {
    for (int block_index = 0; block_index < 5; ++block_index) {
      measure_action("200 toggles and edits", 200, [&](int iteration) {
        if (iteration % 2 == 0) {
          explorer.settings.set_override("RandomContrastGPU", iteration % 4 == 0 ? Override::Force : Override::None);
        } else {
          explorer.document.set_json_value({"GPU", "RandomCropTransformGPU", "pad_value"},
                                           fmt::format("{}", 200 * block_index + iteration));
        }
      });
      std::cout << "Peak memory: " << std::lround(get_peak_memory_bytes() / 1e6) << " MB\n";
    }
    return 0;
  }
  measure_action("New draw", 6, [&](int iteration) { explorer.settings.set_seed(17 + iteration); });
  const double repaint_seconds =
      measure_action("Next stage (one repaint)", static_cast<int>(view_state.get_preview()->stages.size()),
                     [&](int iteration) { view_state.select_stage(Side::B, iteration); });
  // For each transform, invert its applied state with an override, then clear the override.
  std::vector<PreviewRequest> toggle_requests;
  const Trace preview_trace = view_state.get_preview()->trace;
  std::vector<TraceStep> transform_steps;
  std::ranges::copy_if(preview_trace.steps, std::back_inserter(transform_steps),
                       [](const TraceStep& step) { return step.descriptor != nullptr; });
  view_state.select_stage(Side::B, static_cast<int>(preview_trace.steps.size()));
  const double toggle_seconds =
      measure_action("Toggle", 2 * static_cast<int>(transform_steps.size()), [&](int iteration) {
        const TraceStep& step = transform_steps[iteration / 2];
        explorer.settings.set_override(step.get_name(), iteration % 2 == 1 ? Override::None
                                                        : step.is_applied  ? Override::Skip
                                                                           : Override::Force);
        toggle_requests.push_back(explorer.preview_controller.make_request());
      });
  const Device device("cpu");
  const Sample input_sample = toggle_requests[0].make_input(device);
  const double pipeline_seconds =
      measure_action("The same draws without the GUI", static_cast<int>(toggle_requests.size()), [&](int iteration) {
        Sample sample = input_sample;
        const Trace trace = toggle_requests[iteration].sample_trace();
        trace.apply(0, trace.steps.size(), device, sample);
      });
  std::cout << "Toggle time:  " << format_number(toggle_seconds / (pipeline_seconds + repaint_seconds), 2)
            << "  x (pipeline time + one repaint)\n";
  measure_action("Next slice", 20, [&](int iteration) {
    view_state.set_cursor_voxel({view_state.get_cursor_voxel()[0] + (iteration < 10 ? 1 : -1),
                                 view_state.get_cursor_voxel()[1], view_state.get_cursor_voxel()[2]});
  });
  std::cout << "Peak memory: " << std::lround(get_peak_memory_bytes() / 1e6) << " MB\n";
}
