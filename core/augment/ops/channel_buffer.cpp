#include "ops/channel_buffer.h"

#include "kernels/pointwise.h"

namespace augscope {

ChannelBuffer ChannelBuffer::allocate(const Device& device, Shape shape) {
  return {shape, device.allocate<float>(shape.size()), nullptr};
}

ChannelBuffer ChannelBuffer::allocate_with_moments(const Device& device, Shape shape) {
  return {shape, device.allocate<float>(shape.size()), device.allocate<kernels::Moments>(1)};
}

const ChannelBuffer& ChannelBuffer::ensure_moments(const Device& device) {
  if (!moments) {
    moments = device.allocate<kernels::Moments>(1);
    device.run(kernels::Identity{*this, {nullptr, moments.get()}});
  }
  return *this;
}

}  // namespace augscope
