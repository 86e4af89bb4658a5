// Voxel buffers on a device. Copies share memory, and a buffer is immutable once it has been passed to other code.
#pragma once

#include "compute/device.h"
#include "image/box.h"
#include "image/labels.h"

namespace augscope {

using kernels::KernelInput;
using kernels::KernelOutput;

/// One 3D channel of one sample.
struct ChannelBuffer {
  Shape shape;
  Buffer<float> voxels;
  Buffer<kernels::Moments> moments;  ///< The voxel statistics; null until computed.

  /// Allocates uninitialized voxels for a kernel to write.
  [[nodiscard]] static ChannelBuffer allocate(const Device& device, Shape shape);
  /// Allocates uninitialized voxels and moments for a kernel to write.
  [[nodiscard]] static ChannelBuffer allocate_with_moments(const Device& device, Shape shape);

  operator KernelInput() const { return {voxels.get(), moments.get(), shape}; }
  [[nodiscard]] const float* data() const { return voxels.get(); }
  [[nodiscard]] KernelOutput as_output() const { return {voxels.get(), moments.get()}; }
  /// Computes `moments` if it is null. Returns *this.
  const ChannelBuffer& ensure_moments(const Device& device);
};

}  // namespace augscope
