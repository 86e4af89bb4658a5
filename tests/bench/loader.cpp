// Prints the training loader throughput in patches per second. Usage: loader_bench PREPROCESSED CONFIG WORKERS SECONDS.
#include <iostream>

#include "base/progress.h"
#include "training/batch_loader.h"

using namespace augscope;

int main(int argc, char** argv) {
  if (argc != 5) return 2;
  constexpr int kBatchSize = 2;
  const Dataset dataset = Dataset::open(argv[1], {});
  const Pipeline pipeline(load_config(ConfigText::find(argv[2])));
  const BatchSource batch_source(dataset, dataset.case_ids, kBatchSize, &pipeline);
  BatchLoader loader(batch_source, Device(), {}, kBatchSize, 1'000'000'000, std::stoi(argv[3]));
  std::ignore = loader.get_next_batch();
  const Stopwatch stopwatch;
  int patch_count = 0;
  while (stopwatch.get_elapsed_seconds() < std::stod(argv[4])) patch_count += loader.get_next_batch().size;
  std::cout << patch_count / stopwatch.get_elapsed_seconds() << '\n';
}
