// Tests numeric and hashing primitives against published test vectors and the standard library.
#include <algorithm>
#include <cmath>
#include <numbers>
#include <random>

#include "compute/launch/philox.h"
#include "config/suggestions.h"
#include "formats/sha256.h"
#include "ops/statistics.h"
#include "support/qt.h"

using namespace augscope;

class PrimitivesTest : public QObject {
  Q_OBJECT

 private Q_SLOTS:
  // The expected values are Random123's Philox test vectors.
  void test_philox_matches_test_vectors() {
    const auto compute_philox = [](std::uint64_t counter_low, std::uint64_t counter_high, std::uint64_t key) {
      const kernels::RandomWords actual = kernels::compute_philox(counter_high << 32U | key, counter_low);
      return std::uint64_t{actual.first_word} << 32U | actual.second_word;
    };
    QCOMPARE(compute_philox(0, 0, 0), 0xff1dae596cd10df2U);
    QCOMPARE(compute_philox(0xffffffff, 0xffffffff, 0xffffffff), 0x2c3f628bab4fd7adU);
    QCOMPARE(compute_philox(0x243f6a88, 0x85a308d3, 0x13198a2e), 0xdd7ce038f62a4c12U);
  }

  // The expected digests are the SHA-256 test vectors of FIPS 180-2.
  void test_sha256_matches_test_vectors() {
    QCOMPARE(compute_sha256("abc"), "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
    QCOMPARE(compute_sha256("abcdbcdecdefdefgefghfghighijhijkijkljklmklmnlmnomnopnopq"),
             "248d6a61d20638b8e5c026930c3e6039a33ce45964ff2167f6ecedd419db06c1");
    QCOMPARE(compute_sha256(std::string(1'000'000, 'a')),
             "cdc76e5c9914fb9281a1c7e284d73e67f1809a48a497200e046d39ccc7112cd0");
  }

  // The substrings "wikim" and "ia" match (7 characters), and the total length is 18, so the similarity is 2 * 7 / 18.
  void test_similarity_matches_expected_ratio() { QCOMPARE(compute_similarity("wikimedia", "wikimania"), 14.0 / 18); }

  void test_elementary_functions_match_standard_library() {
    for (int i = -79000; i <= 88000; i += 7) {
      const float x = static_cast<float>(i) / 1000;
      const auto y = static_cast<float>(std::exp(double{x}));
      QCOMPARE_LT(std::abs(kernels::fast_exp(x) / std::exp(double{x}) - 1), 4e-7);
      QCOMPARE_LT(std::abs(kernels::fast_log(y) - std::log(double{y})), 2e-7 * (1 + std::abs(x)));
      QCOMPARE_LT(std::abs(kernels::fast_sin_2pi(x) - std::sin(2 * std::numbers::pi * x)), 4e-7);
    }
    QCOMPARE(kernels::fast_exp(-kInfinity), 0);
    QCOMPARE(kernels::fast_exp(100), kInfinity);
    QVERIFY(std::isnan(kernels::fast_exp(kNaN)));
  }

  void test_quantiles_match_sorted_reference() {
    const Device device("cpu", 2);
    std::mt19937 rng(std::random_device::result_type{1});  // NOLINT(bugprone-random-generator-seed)
    for (const int value_count : {1, 2, 17, 100'003}) {
      for (const float quantization_step : {1e-9F, 0.5F}) {
        std::vector<float> values(value_count);
        for (float& value : values)
          value = quantization_step * std::round(std::cauchy_distribution<float>()(rng) / quantization_step);
        const std::vector<double> fractions{0, 0.3127, 1};
        const Buffer<float> actual =
            compute_quantiles(device, {values.data(), nullptr, {1, 1, value_count}}, fractions);
        std::ranges::sort(values);
        for (int quantile_index = 0; quantile_index < 3; ++quantile_index) {
          const double rank = fractions[quantile_index] * (value_count - 1);
          const auto lower_index = static_cast<int>(rank);
          QCOMPARE(actual.get()[quantile_index],
                   static_cast<float>(std::lerp(values[lower_index], values[std::min(lower_index + 1, value_count - 1)],
                                                rank - lower_index)));
        }
      }
    }
  }

  void test_standard_deviation_is_exact_for_large_mean() {
    const Device device("cpu", 2);
    std::vector<float> values(1 << 21);
    for (std::size_t i = 0; i < values.size(); ++i) values[i] = i % 2 == 0 ? 10'001 : 9'999;
    const kernels::Moments moments =
        *ChannelBuffer{{128, 128, 128}, device.upload(values), nullptr}.ensure_moments(device).moments;
    QCOMPARE(moments.get_mean(), 10'000);
    QCOMPARE(moments.get_stddev(), 1);
  }
};

QTEST_APPLESS_MAIN(PrimitivesTest)
#include "primitives_test.moc"
