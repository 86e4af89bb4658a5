// Basic types of the kernels: launch targets and the plain data that kernels read and write.
//
// A kernel is a struct of pointers and constants. Its source file is compiled twice: by the C++ compiler for run(Cpu)
// and by nvcc for run(Cuda). All of its pointers address memory on the device that executes it.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>

#ifdef __CUDACC__
#define AUG_DEVICE __device__
#define AUG_HOST_DEVICE __host__ __device__
#else
#define AUG_DEVICE
#define AUG_HOST_DEVICE
#endif

#ifdef __CUDA_ARCH__
#define AUG_UNROLL _Pragma("unroll")
#elif defined(__CUDACC__)
#define AUG_UNROLL
#else
#define AUG_UNROLL _Pragma("GCC unroll 16")
#endif

// Without nvcc, run(Cuda) is a weak symbol, undefined unless a test links the emulator's build of the kernels.
#ifdef AUGSCOPE_CUDA
#define AUG_CUDA_LINKAGE
#else
#define AUG_CUDA_LINKAGE [[gnu::weak]]
#endif

#define AUG_KERNEL                   \
  void run(Cpu launch_target) const; \
  AUG_CUDA_LINKAGE void run(Cuda launch_target) const;

namespace augscope {

using Label = std::int16_t;

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();
inline constexpr float kNaN = std::numeric_limits<float>::quiet_NaN();

/// Array extents in row-major order: axis 0 (d) has the largest stride, and axis 2 (w) is contiguous.
struct Shape {
  int d = 1;
  int h = 1;
  int w = 1;

  [[nodiscard]] AUG_HOST_DEVICE std::ptrdiff_t size() const { return get_row_offset(d, 0); }
  /// Returns the voxel count as an int. Use size() for padded copies, which may exceed the volume size limit.
  [[nodiscard]] AUG_HOST_DEVICE int get_voxel_count() const { return d * h * w; }
  [[nodiscard]] AUG_HOST_DEVICE std::ptrdiff_t get_row_offset(int z, int y) const {
    return (std::ptrdiff_t{z} * h + y) * w;
  }
  [[nodiscard]] AUG_HOST_DEVICE int operator[](int axis) const { return axis == 0 ? d : axis == 1 ? h : w; }
  [[nodiscard]] AUG_HOST_DEVICE int& operator[](int axis) { return axis == 0 ? d : axis == 1 ? h : w; }
  bool operator==(const Shape&) const = default;
};

namespace kernels {

/// Count, sums and range of a set of values. The sums are in double precision, so the variance of float32 data needs no
/// second pass.
struct Moments {
  double count = 0;
  double sum = 0;
  double sum_of_squares = 0;
  float min = kInfinity;
  float max = -kInfinity;

  AUG_HOST_DEVICE void merge(const Moments& other) {
    count += other.count;
    sum += other.sum;
    sum_of_squares += other.sum_of_squares;
    min = other.min < min ? other.min : min;
    max = other.max > max ? other.max : max;
  }
  [[nodiscard]] AUG_HOST_DEVICE bool is_finite() const { return sum - sum == 0; }  // NOLINT(misc-redundant-expression)
  [[nodiscard]] AUG_HOST_DEVICE bool is_constant() const { return !(min < max); }
  [[nodiscard]] AUG_HOST_DEVICE double get_mean() const { return count > 0 ? sum / count : 0; }
  [[nodiscard]] AUG_HOST_DEVICE float get_max_abs() const { return max > -min ? max : -min; }
  /// Returns the standard deviation with divisor count - `correction`.
  [[nodiscard]] AUG_HOST_DEVICE double get_stddev(int correction = 0) const {
    const double squared_deviation_sum = sum_of_squares - sum * get_mean();
    return is_constant() || squared_deviation_sum <= 0 ? 0 : ::sqrt(squared_deviation_sum / (count - correction));
  }
};

/// A constant, or a scalar that a kernel reads from device memory, which avoids a host synchronization.
struct DeviceScalar {
  enum class Kind : std::uint8_t { Constant, Pointer, Min, Max, MaxAbs, Mean, Stddev, SampleStddev };
  Kind kind = Kind::Constant;
  const Moments* moments = nullptr;
  const float* value_pointer = nullptr;
  double constant_value = 0;

  DeviceScalar() = default;
  constexpr DeviceScalar(double value) : constant_value(value) {}
  constexpr DeviceScalar(float value) : constant_value(static_cast<double>(value)) {}
  DeviceScalar(const float* value) : kind(Kind::Pointer), value_pointer(value) {}
  DeviceScalar(Kind statistic_kind, const Moments* source_moments) : kind(statistic_kind), moments(source_moments) {}

  [[nodiscard]] AUG_HOST_DEVICE float get_value() const {
    switch (kind) {
      case Kind::Pointer:
        return *value_pointer;
      case Kind::Min:
        return moments->min;
      case Kind::Max:
        return moments->max;
      case Kind::MaxAbs:
        return moments->get_max_abs();
      case Kind::Mean:
        return static_cast<float>(moments->get_mean());
      case Kind::Stddev:
        return static_cast<float>(moments->get_stddev());
      case Kind::SampleStddev:
        return static_cast<float>(moments->get_stddev(1));
      default:
        return static_cast<float>(constant_value);
    }
  }
};

/// View of one channel of one sample. `moments` may be null if the kernel does not read it.
struct KernelInput {
  const float* data = nullptr;
  const Moments* moments = nullptr;
  Shape shape;
};

/// Output of a map launcher, with the mixing and moment reduction that are fused into the same pass.
struct KernelOutput {
  float* data = nullptr;              ///< The output values. If null, an elementwise map computes only `moments`.
  Moments* moments = nullptr;         ///< Optional output: moments of the written values.
  const float* mix_source = nullptr;  ///< If non-null, value = mix_weight * mix_source + (1 - mix_weight) * value.
  float mix_weight = 0;
  bool skip_nan = false;             ///< Exclude NaN values from `moments`.
  const int* enable_flag = nullptr;  ///< If `enable_flag` points to 0, an elementwise map is skipped.
};

/// Fixed-point moments of a region's values, which must be in [0, 1]. Integer sums are independent of the summation
/// order.
struct RegionMoments {
  static constexpr int kFractionBits = 30;
  static constexpr int kFixedPointOne = 1 << kFractionBits;

  unsigned long long count = 0;
  unsigned long long sum = 0;
  unsigned long long sum_of_squares = 0;
  int max_value = 0;       ///< The maximum value, in fixed point.
  int min_complement = 0;  ///< 1 minus the minimum value, in fixed point.

  [[nodiscard]] AUG_HOST_DEVICE double get_mean() const { return compute_average(sum); }
  [[nodiscard]] AUG_HOST_DEVICE double get_variance() const {
    const double raw_variance = compute_average(sum_of_squares) - get_mean() * get_mean();
    return raw_variance > 0 && get_min() < get_max() ? raw_variance : 0;
  }
  [[nodiscard]] AUG_HOST_DEVICE float get_min() const {
    return static_cast<float>(kFixedPointOne - min_complement) / static_cast<float>(kFixedPointOne);
  }
  [[nodiscard]] AUG_HOST_DEVICE float get_max() const {
    return static_cast<float>(max_value) / static_cast<float>(kFixedPointOne);
  }

 private:
  [[nodiscard]] AUG_HOST_DEVICE double compute_average(unsigned long long fixed_point_sum) const {
    return count > 0 ? static_cast<double>(fixed_point_sum) / static_cast<double>(count) / kFixedPointOne : 0;
  }
};

struct Cpu {
  int thread_count = 1;
};

/// Device memory for the partial results of the launchers. Must be used by only one host thread and one stream.
struct Workspace {
  static constexpr int kMaxMapBlocks = 1024;
  static constexpr int kColumnSumCapacity = 1 << 19;

  int finished_block_count;  ///< The number of finished blocks. Must be 0 between launches.
  Moments block_moments[kMaxMapBlocks];
  float column_sums[kColumnSumCapacity];
};

struct Cuda {
  void* stream = nullptr;
  Workspace* workspace = nullptr;
};

}  // namespace kernels
}  // namespace augscope
