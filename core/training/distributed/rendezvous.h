// The startup of distributed training: the ranks find each other, and verify that they train the same run.
#pragma once

#include <c10/util/intrusive_ptr.h>

#include <functional>

#include "base/files.h"
#include "base/json.h"
#include "training/distributed/distributed_environment.h"

namespace c10d {
class Store;
}

namespace augscope {

/// Every rank must call the methods in the same order. A method that waits for other ranks reports them on standard
/// error, and throws InterruptedError on a signal and EnvironmentError after the timeout. With a world size of 1,
/// no method waits or accesses a file.
class Rendezvous {
 public:
  using StorePointer = c10::intrusive_ptr<c10d::Store>;

  /// Without a master address, the ranks communicate through a file in `shared_directory`.
  Rendezvous(DistributedEnvironment environment, Path shared_directory, int timeout_seconds);
  Rendezvous(const Rendezvous&) = delete;
  Rendezvous& operator=(const Rendezvous&) = delete;
  ~Rendezvous();

  /// Waits until all ranks have started, compares `settings` as check_same_settings() does, and calls `start_up`. If
  /// `start_up` throws on one rank, the other ranks throw an error with its message when they next wait.
  void run_startup(const Json& settings, const std::function<void()>& start_up);

  /// Returns the `value` of every rank. `activity` completes the sentence "waiting for rank 1 to".
  std::vector<Json> exchange_values(const Json& value, const std::string& activity);
  /// Throws InputError on every rank, naming each differing key, unless the object `settings` is equal on all ranks.
  void check_same_settings(const Json& settings, const std::string& activity);

  [[nodiscard]] const DistributedEnvironment& get_environment() const { return environment_; }
  [[nodiscard]] int get_timeout_seconds() const { return timeout_seconds_; }
  /// Returns a store whose keys are private to these processes. Null before run_startup().
  [[nodiscard]] const StorePointer& get_store() const { return store_; }

 private:
  [[nodiscard]] StorePointer connect_to_master() const;
  /// Sets `store_`, and returns the `settings` of every rank.
  [[nodiscard]] std::vector<Json> join_ranks(const Json& settings);
  /// Polls `list_missing_ranks` until it returns an empty list.
  void wait_for_ranks(const std::string& activity, const std::function<std::vector<int>()>& list_missing_ranks) const;
  void throw_if_other_rank_failed() const;
  void publish_failure(const std::exception& error) const;

  DistributedEnvironment environment_;
  Path shared_directory_;
  int timeout_seconds_;
  StorePointer store_;
  int exchange_count_ = 0;
};

/// Calls `function`. Converts an exception of c10d to an EnvironmentError with the text "rank R of N `failure_text`",
/// or to an InterruptedError if this process has received a signal, which presumably stopped the other ranks too.
void with_communication_error_context(const DistributedEnvironment& environment, const char* failure_text,
                                      const std::function<void()>& function);

}  // namespace augscope
