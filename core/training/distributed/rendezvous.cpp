#include "training/distributed/rendezvous.h"

#include <netinet/in.h>
#include <unistd.h>

#include <future>
#include <iostream>
#include <random>
#include <thread>
#include <torch/csrc/distributed/c10d/FileStore.hpp>
#include <torch/csrc/distributed/c10d/PrefixStore.hpp>
#include <torch/csrc/distributed/c10d/TCPStore.hpp>

#include "base/error.h"
#include "base/interrupt.h"
#include "base/progress.h"
#include "base/text.h"
#include "formats/sha256.h"

namespace augscope {
namespace {

using StorePointer = Rendezvous::StorePointer;

constexpr std::chrono::milliseconds kPollInterval{25};
constexpr std::chrono::seconds kWaitReportDelay{2};
constexpr double kFailureReadTimeoutSeconds = 2;
constexpr const char* kFailureKey = "failure";
constexpr const char* kUnreachableText = "cannot connect to the other ranks";

void write_store_value(c10d::Store& store, const std::string& key, const Json& value) {
  store.set(key, dump_json(value));
}

Json read_store_value(c10d::Store& store, const std::string& key) { return Json::parse(store.get_to_str(key)); }

std::string make_rank_key(const std::string& topic, int rank) { return fmt::format("{}/{}", topic, rank); }

/// Returns the ranks that have not written a value for `topic`.
std::vector<int> list_ranks_without_value(c10d::Store& store, const std::string& topic, int world_size) {
  std::vector<int> ranks;
  for (int rank = 0; rank < world_size; ++rank) {
    if (!store.check({make_rank_key(topic, rank)})) ranks.push_back(rank);
  }
  return ranks;
}

std::vector<Json> read_rank_values(c10d::Store& store, const std::string& topic, int world_size) {
  std::vector<Json> values(world_size);
  for (int rank = 0; rank < world_size; ++rank) values[rank] = read_store_value(store, make_rank_key(topic, rank));
  return values;
}

/// Exchanges settings in a store that may contain the keys of earlier processes, such as the previous command of the
/// same job step. Each rank publishes a nonce, and writes its settings under the hash of all current nonces. An earlier
/// process cannot have written a key with that hash.
class Handshake {
 public:
  Handshake(StorePointer store, const DistributedEnvironment& environment, Json settings)
      : store_(std::move(store)),
        rank_(environment.rank),
        world_size_(environment.world_size),
        settings_(std::move(settings)) {
    std::random_device random_device;
    write_store_value(*store_, make_rank_key("nonce", rank_), {random_device(), random_device()});
  }

  /// Returns the ranks that have not completed the handshake. Does not block.
  std::vector<int> poll_missing_ranks() {
    // Check the current session first, because a rank that completed it may have exited and published another nonce.
    if (!session_id_.empty() && list_ranks_without_value(*store_, session_id_, world_size_).empty()) return {};
    if (std::vector<int> ranks = list_ranks_without_value(*store_, "nonce", world_size_); !ranks.empty()) return ranks;
    const std::string session_id = compute_sha256(dump_json(read_rank_values(*store_, "nonce", world_size_)));
    if (std::exchange(session_id_, session_id) != session_id)
      write_store_value(*store_, make_rank_key(session_id_, rank_), settings_);
    return list_ranks_without_value(*store_, session_id_, world_size_);
  }

  [[nodiscard]] std::vector<Json> read_settings() const { return read_rank_values(*store_, session_id_, world_size_); }
  [[nodiscard]] StorePointer make_session_store() const {
    return c10::make_intrusive<c10d::PrefixStore>(session_id_, store_);
  }

 private:
  StorePointer store_;
  int rank_;
  int world_size_;
  Json settings_;
  std::string session_id_;
};

StorePointer open_file_store(const Path& directory, const DistributedEnvironment& environment, int timeout_seconds) {
  create_directory_tree(directory);
  // With a worker count of 1, the last process that closes the store removes its file, even if some ranks never joined.
  StorePointer store = c10::make_intrusive<c10d::FileStore>(directory / (".ranks-" + environment.attempt_id), 1);
  store->setTimeout(std::chrono::seconds(timeout_seconds));
  return store;
}

/// Repeats the handshake in the user's cache directory, where ranks with different output directories find each other.
class FallbackHandshake {
 public:
  /// Returns the settings of every rank, or an empty list if a rank is missing or the cache directory is unusable.
  std::vector<Json> poll_settings(const DistributedEnvironment& environment, const Json& settings) {
    const char* home_directory = std::getenv("HOME");
    if (has_failed_ || home_directory == nullptr) return {};
    try {
      if (!handshake_)
        handshake_.emplace(open_file_store(Path(home_directory) / ".cache/augscope", environment, 1), environment,
                           settings);
      if (handshake_->poll_missing_ranks().empty()) return handshake_->read_settings();
    } catch (const std::exception&) {
      has_failed_ = true;
    }
    return {};
  }

 private:
  std::optional<Handshake> handshake_;
  bool has_failed_ = false;
};

/// Opens a listening socket on the loopback interface. By default the store, which has no authentication, listens on
/// all interfaces.
int open_loopback_socket(int port) {
  const int socket_descriptor = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  const int reuse_address = 1;
  setsockopt(socket_descriptor, SOL_SOCKET, SO_REUSEADDR, &reuse_address, sizeof reuse_address);
  const sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {}};
  if (bind(socket_descriptor, reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
      listen(socket_descriptor, SOMAXCONN) != 0)
    throw EnvironmentError(fmt::format("cannot listen on port {}: {}", port, std::generic_category().message(errno)));
  return socket_descriptor;
}

void throw_if_settings_differ(const std::vector<Json>& settings_by_rank) {
  std::vector<std::string> differences;
  for (const auto& [name, first_value] : settings_by_rank[0].items()) {
    const auto other_settings = std::ranges::find_if(
        settings_by_rank, [&](const Json& settings) { return settings.value(name, Json()) != first_value; });
    if (other_settings != settings_by_rank.end())
      differences.push_back(fmt::format("{}: {} on rank 0, but {} on rank {}", name, dump_json(first_value),
                                        dump_json(other_settings->value(name, Json())),
                                        other_settings - settings_by_rank.begin()));
  }
  if (differences.empty()) return;
  throw InputError(fmt::format(
      "the {} processes of this job train one model together, but differ in\n  {}\nGive all of them the same options "
      "and files. To train an independent run in each task of one srun, such as one fold per task, set WORLD_SIZE=1",
      settings_by_rank.size(), join(differences, "\n  ")));
}

}  // namespace

void with_communication_error_context(const DistributedEnvironment& environment, const char* failure_text,
                                      const std::function<void()>& function) {
  try {
    function();
  } catch (const Error&) {
    throw;
  } catch (const std::exception& error) {
    throw_if_interrupted();
    if (dynamic_cast<const InterruptedError*>(&error) != nullptr) throw;
    const std::string error_message = error.what();
    throw EnvironmentError(fmt::format("rank {} of {} {}: {}", environment.rank, environment.world_size, failure_text,
                                       error_message.substr(0, error_message.find('\n'))));
  }
}

Rendezvous::Rendezvous(DistributedEnvironment environment, Path shared_directory, int timeout_seconds)
    : environment_(std::move(environment)),
      shared_directory_(std::move(shared_directory)),
      timeout_seconds_(timeout_seconds) {}

Rendezvous::~Rendezvous() = default;

void Rendezvous::run_startup(const Json& settings, const std::function<void()>& start_up) {
  try {
    if (environment_.world_size > 1)
      with_communication_error_context(environment_, kUnreachableText,
                                       [&] { throw_if_settings_differ(join_ranks(settings)); });
    start_up();
  } catch (const std::exception& error) {
    if (store_) publish_failure(error);
    throw;
  }
}

StorePointer Rendezvous::connect_to_master() const {
  c10d::TCPStoreOptions options;
  options.port = static_cast<std::uint16_t>(environment_.master_port);
  options.isServer = environment_.hosts_store();
  options.waitWorkers = false;
  options.timeout = std::chrono::seconds(timeout_seconds_);
  options.useLibUV = false;
  const bool use_loopback = environment_.is_single_host() && !environment_.uses_agent_store;
  if (options.isServer && use_loopback) options.masterListenFd = open_loopback_socket(environment_.master_port);
  const std::string host_name = use_loopback ? DistributedEnvironment::kLoopbackAddress : environment_.master_address;
  const ImmediateTerminationScope termination_scope;
  auto connection =
      std::async(std::launch::async, [&] { return c10::make_intrusive<c10d::TCPStore>(host_name, options); });
  if (connection.wait_for(kWaitReportDelay) == std::future_status::timeout)
    std::cerr << fmt::format("Rank {} of {} is waiting for rank 0 to listen at {}:{}, for at most {} s (--timeout)\n",
                             environment_.rank, environment_.world_size, host_name, environment_.master_port,
                             timeout_seconds_);
  return c10::make_intrusive<c10d::PrefixStore>("augscope/" + environment_.attempt_id, connection.get());
}

std::vector<Json> Rendezvous::join_ranks(const Json& settings) {
  const bool uses_file_store = environment_.master_address.empty();
  Handshake handshake(
      uses_file_store ? open_file_store(shared_directory_, environment_, timeout_seconds_) : connect_to_master(),
      environment_, settings);
  FallbackHandshake fallback_handshake;
  const auto fallback_start_time = std::chrono::steady_clock::now() + kWaitReportDelay / 2;
  const std::string activity =
      fmt::format("start{}. Every task of the job must run this command; to train in one task alone, set WORLD_SIZE=1",
                  uses_file_store ? " with access to " + absolute(shared_directory_).string() : "");
  wait_for_ranks(activity, [&] {
    std::vector<int> missing_ranks = handshake.poll_missing_ranks();
    if (uses_file_store && !missing_ranks.empty() && std::chrono::steady_clock::now() > fallback_start_time) {
      const std::vector<Json> settings_by_rank = fallback_handshake.poll_settings(environment_, settings);
      // Ranks with equal output directories complete `handshake`, and all of them report other differences then.
      if (!settings_by_rank.empty() && !handshake.poll_missing_ranks().empty())
        throw_if_settings_differ(settings_by_rank);
    }
    return missing_ranks;
  });
  store_ = handshake.make_session_store();
  return handshake.read_settings();
}

std::vector<Json> Rendezvous::exchange_values(const Json& value, const std::string& activity) {
  std::vector<Json> values(1, value);
  if (environment_.world_size == 1) return values;
  const std::string topic = fmt::format("exchange-{}", exchange_count_++);
  with_communication_error_context(environment_, kUnreachableText, [&] {
    write_store_value(*store_, make_rank_key(topic, environment_.rank), value);
    wait_for_ranks(activity, [&] { return list_ranks_without_value(*store_, topic, environment_.world_size); });
    values = read_rank_values(*store_, topic, environment_.world_size);
  });
  return values;
}

void Rendezvous::check_same_settings(const Json& settings, const std::string& activity) {
  throw_if_settings_differ(exchange_values(settings, activity));
}

void Rendezvous::wait_for_ranks(const std::string& activity,
                                const std::function<std::vector<int>()>& list_missing_ranks) const {
  const Stopwatch stopwatch;
  bool is_reported = false;
  for (std::vector<int> ranks = list_missing_ranks(); !ranks.empty(); ranks = list_missing_ranks()) {
    throw_if_interrupted();
    if (store_) throw_if_other_rank_failed();
    const auto describe_wait = [&] {
      return fmt::format("for rank{} {} to {}", ranks.size() > 1 ? "s" : "", join_truncated(ranks), activity);
    };
    const std::chrono::duration<double> elapsed_time(stopwatch.get_elapsed_seconds());
    if (elapsed_time.count() > timeout_seconds_)
      throw EnvironmentError(fmt::format("rank {} of {} {}: it waited {} s (--timeout) {}", environment_.rank,
                                         environment_.world_size, kUnreachableText, timeout_seconds_, describe_wait()));
    if (elapsed_time > kWaitReportDelay && !std::exchange(is_reported, true))
      std::cerr << fmt::format("Rank {} of {} is waiting {}\n", environment_.rank, environment_.world_size,
                               describe_wait());
    std::this_thread::sleep_for(elapsed_time > kWaitReportDelay ? 8 * kPollInterval : kPollInterval);
  }
}

void Rendezvous::throw_if_other_rank_failed() const {
  if (!store_->check({kFailureKey})) return;
  const Json failure = read_store_value(*store_, kFailureKey);
  const std::string message = failure.at("message");
  if (failure.at("interrupted")) throw InterruptedError(message);
  throw InputError(message);
}

void Rendezvous::publish_failure(const std::exception& error) const {
  try {
    if (!store_->check({kFailureKey}))
      write_store_value(*store_, kFailureKey,
                        {{"message", fmt::format("rank {}: {}", environment_.rank, error.what())},
                         {"interrupted", dynamic_cast<const InterruptedError*>(&error) != nullptr}});
    write_store_value(*store_, make_rank_key("exiting", environment_.rank), true);
    // The store ends with the process that hosts it, so let the other ranks read the failure first.
    for (const Stopwatch stopwatch; environment_.hosts_store() &&
                                    stopwatch.get_elapsed_seconds() < kFailureReadTimeoutSeconds &&
                                    !list_ranks_without_value(*store_, "exiting", environment_.world_size).empty();)
      std::this_thread::sleep_for(kPollInterval);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the caller reports `error`.
  }
}

}  // namespace augscope
