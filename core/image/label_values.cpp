#include "image/label_values.h"

#include "compute/launch/launchers.h"

namespace augscope {

namespace {

constexpr int kLabelTableOffset = 1 << 15;

/// Returns the sorted distinct values of `labels`, including 0. Calls prepare_chunk(begin_index, chunk_size)
/// immediately before reading each chunk, so that the caller can write the chunk's labels.
template <class PrepareChunk>
std::vector<int> collect_label_values(const Label* labels, std::ptrdiff_t voxel_count, int thread_count,
                                      const PrepareChunk& prepare_chunk) {
  constexpr std::ptrdiff_t kChunkSize = 512;
  std::vector<std::vector<char>> presence_tables(thread_count, std::vector<char>(2 * kLabelTableOffset));
  kernels::cpu::run_tasks(thread_count, thread_count, [&](int thread_index) {
    char* presence_table = presence_tables[thread_index].data() + kLabelTableOffset;
    // Every label in [recorded_min, recorded_max] is already in `presence_table`, so a chunk within that range is
    // skipped.
    Label recorded_min = 0;
    Label recorded_max = 0;
    for (std::ptrdiff_t begin_index = voxel_count * thread_index / thread_count,
                        end_index = voxel_count * (thread_index + 1) / thread_count;
         begin_index < end_index; begin_index += kChunkSize) {
      const Label* chunk = labels + begin_index;
      const std::ptrdiff_t chunk_size = std::min(kChunkSize, end_index - begin_index);
      prepare_chunk(begin_index, chunk_size);
      Label chunk_min = 0;
      Label chunk_max = 0;
      for (std::ptrdiff_t i = 0; i < chunk_size; ++i) {
        chunk_min = kernels::minimum(chunk_min, chunk[i]);
        chunk_max = kernels::maximum(chunk_max, chunk[i]);
      }
      if (chunk_min >= recorded_min && chunk_max <= recorded_max) continue;
      for (std::ptrdiff_t i = 0; i < chunk_size; ++i) presence_table[chunk[i]] = 1;
      while (recorded_min > -kLabelTableOffset && presence_table[recorded_min - 1] != 0) --recorded_min;
      while (recorded_max < kLabelTableOffset - 1 && presence_table[recorded_max + 1] != 0) ++recorded_max;
    }
  });
  presence_tables[0][kLabelTableOffset] = 1;
  std::vector<int> values;
  for (const std::vector<char>& presence_table : presence_tables) {
    for (auto match = presence_table.begin();
         (match = std::find(match, presence_table.end(), 1)) != presence_table.end(); ++match)
      values.push_back(static_cast<int>(match - presence_table.begin()) - kLabelTableOffset);
  }
  std::ranges::sort(values);
  values.erase(std::ranges::unique(values).begin(), values.end());
  return values;
}

}  // namespace

std::vector<int> find_unique_labels(const Label* labels, std::ptrdiff_t voxel_count, int thread_count) {
  return collect_label_values(labels, voxel_count, thread_count,
                              [](std::ptrdiff_t /*begin*/, std::ptrdiff_t /*count*/) {});
}

Labels convert_floats_to_labels(const float* values, std::ptrdiff_t voxel_count, int thread_count) {
  Labels labels{Device().allocate<Label>(voxel_count), {}};
  labels.values = collect_label_values(
      labels.voxels.get(), voxel_count, thread_count,
      [values, output = labels.voxels.get()](std::ptrdiff_t begin_index, std::ptrdiff_t chunk_size) {
        AUG_SIMD
        for (std::ptrdiff_t i = begin_index; i < begin_index + chunk_size; ++i) {
          const float rounded_value = std::rint(values[i]);
          output[i] = static_cast<Label>(
              static_cast<int>(std::abs(rounded_value) < kLabelTableOffset ? rounded_value : -kLabelTableOffset));
        }
      });
  return labels;
}

Buffer<float> convert_labels_to_floats(const Label* labels, int voxel_count, int thread_count) {
  Buffer<float> values = Device().allocate<float>(voxel_count);
  kernels::for_each(kernels::Cpu{thread_count}, voxel_count,
                    [labels, output = values.get()](int i) { output[i] = labels[i]; });
  return values;
}

}  // namespace augscope
