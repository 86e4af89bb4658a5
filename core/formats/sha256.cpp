#include "formats/sha256.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <vector>

#include "base/text.h"

namespace augscope {
namespace {

using Word = std::uint32_t;

/// Returns the SHA-256 constants: the first 32 fractional bits of the `root_degree`-th roots of the first kPrimeCount
/// primes.
template <std::size_t kPrimeCount>
std::array<Word, kPrimeCount> compute_prime_root_constants(double root_degree) {
  std::vector<int> primes;
  for (int candidate = 2; primes.size() < kPrimeCount; ++candidate) {
    if (std::ranges::none_of(primes, [candidate](int prime) { return candidate % prime == 0; }))
      primes.push_back(candidate);
  }
  std::array<Word, kPrimeCount> words{};
  std::ranges::transform(primes, words.begin(), [root_degree](int prime) {
    return static_cast<Word>(std::fmod(std::pow(prime, 1 / root_degree), 1) * 0x1p32);
  });
  return words;
}

void compress_sha256_block(std::array<Word, 8>& state, std::string_view block) {
  using std::rotr;
  static const auto round_constants = compute_prime_root_constants<64>(3);
  std::array<Word, 64> message_schedule{};
  for (std::size_t i = 0; i < 64; ++i)
    message_schedule[i / 4] = (message_schedule[i / 4] << 8U) | static_cast<unsigned char>(block[i]);
  for (std::size_t i = 16; i < 64; ++i) {
    message_schedule[i] =
        message_schedule[i - 16] + message_schedule[i - 7] +
        (rotr(message_schedule[i - 15], 7) ^ rotr(message_schedule[i - 15], 18) ^ (message_schedule[i - 15] >> 3U)) +
        (rotr(message_schedule[i - 2], 17) ^ rotr(message_schedule[i - 2], 19) ^ (message_schedule[i - 2] >> 10U));
  }
  std::array<Word, 8> working_state = state;
  for (std::size_t i = 0; i < 64; ++i) {
    const auto [a, b, c, d, e, f, g, h] = working_state;
    const Word temp1 =
        h + (rotr(e, 6) ^ rotr(e, 11) ^ rotr(e, 25)) + ((e & f) ^ (~e & g)) + round_constants[i] + message_schedule[i];
    const Word temp2 = (rotr(a, 2) ^ rotr(a, 13) ^ rotr(a, 22)) + ((a & b) ^ (a & c) ^ (b & c));
    working_state = {temp1 + temp2, a, b, c, d + temp1, e, f, g};
  }
  for (std::size_t i = 0; i < 8; ++i) state[i] += working_state[i];
}

}  // namespace

std::string compute_sha256(std::string_view bytes) {
  std::string padded_message = std::string(bytes) + '\x80';
  padded_message.resize((padded_message.size() + 8 + 63) / 64 * 64);
  for (std::size_t i = 0; i < 8; ++i)
    padded_message[padded_message.size() - 1 - i] = static_cast<char>((bytes.size() * 8) >> (8 * i));
  auto state = compute_prime_root_constants<8>(2);
  for (std::size_t offset = 0; offset < padded_message.size(); offset += 64)
    compress_sha256_block(state, std::string_view(padded_message).substr(offset, 64));
  std::string hex_digest;
  for (const Word word : state) hex_digest += fmt::format("{:08x}", word);
  return hex_digest;
}

}  // namespace augscope
