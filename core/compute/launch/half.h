// 16-bit floating-point types with the same bit layouts as PyTorch's. Conversions round to nearest even.
#pragma once

#ifdef __NVCC__
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#endif

#include "compute/launch/scalar_math.h"

namespace augscope::kernels {

enum class Precision : std::uint8_t { Float32, Float16, BFloat16 };

struct Float16 {
  std::uint16_t bits;
};

struct BFloat16 {
  std::uint16_t bits;
};

AUG_HOST_DEVICE inline float to_float(float value) { return value; }

AUG_HOST_DEVICE inline float to_float(const BFloat16& value) {
  return bit_cast<float>(std::uint32_t{value.bits} << 16U);
}

AUG_HOST_DEVICE inline float to_float(const Float16& value) {
#ifdef __CUDA_ARCH__
  return __half2float(__ushort_as_half(value.bits));
#else
  const std::uint32_t magnitude = value.bits & 0x7FFFU;
  const auto subnormal_bits = bit_cast<std::uint32_t>(static_cast<float>(static_cast<int>(magnitude)) * 0x1p-24F);
  const std::uint32_t rebiased_bits = (magnitude << 13U) + ((magnitude >= 0x7C00U ? 224U : 112U) << 23U);
  return bit_cast<float>((magnitude < 0x400U ? subnormal_bits : rebiased_bits) | ((value.bits & 0x8000U) << 16U));
#endif
}

AUG_HOST_DEVICE inline void store_float(float value, float& target) { target = value; }

AUG_HOST_DEVICE inline void store_float(float value, BFloat16& target) {
#ifdef __CUDA_ARCH__
  target.bits = __bfloat16_as_ushort(__float2bfloat16_rn(value));
#else
  const auto bits = bit_cast<std::uint32_t>(value);
  const std::uint32_t rounded_bits = (bits + 0x7FFFU + ((bits >> 16U) & 1U)) >> 16U;
  target.bits = static_cast<std::uint16_t>((bits & 0x7FFFFFFFU) > 0x7F800000U ? 0x7FC0U : rounded_bits);
#endif
}

AUG_HOST_DEVICE inline void store_float(float value, Float16& target) {
#ifdef __CUDA_ARCH__
  target.bits = __half_as_ushort(__float2half_rn(value));
#else
  const std::uint32_t magnitude = bit_cast<std::uint32_t>(value) & 0x7FFFFFFFU;
  // One ulp of 0.5 is 2^-24, so the addition rounds to the precision of a float16 subnormal.
  const std::uint32_t subnormal_bits = bit_cast<std::uint32_t>(fabsf(value) + 0.5F) - 0x3F000000U;
  const std::uint32_t normal_bits = (magnitude - (112U << 23U) + 0xFFFU + ((magnitude >> 13U) & 1U)) >> 13U;
  const std::uint32_t rounded_bits = magnitude < (113U << 23U) ? subnormal_bits : minimum(normal_bits, 0x7C00U);
  const std::uint32_t sign = (bit_cast<std::uint32_t>(value) >> 16U) & 0x8000U;
  target.bits = static_cast<std::uint16_t>(sign | (magnitude > 0x7F800000U ? 0x7E00U : rounded_bits));
#endif
}

/// Calls visitor(T{}) with the element type T that corresponds to `precision`.
template <class Visitor>
void dispatch_precision(Precision precision, const Visitor& visitor) {
  if (precision == Precision::Float16) {
    visitor(Float16{});
  } else if (precision == Precision::BFloat16) {
    visitor(BFloat16{});
  } else {
    visitor(float{});
  }
}

}  // namespace augscope::kernels
