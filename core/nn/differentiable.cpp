#include "nn/differentiable.h"

#include <torch/csrc/autograd/custom_function.h>

namespace augscope {
namespace {

using torch::autograd::AutogradContext;

struct BackwardHolder : torch::CustomClassHolder {
  decltype(ForwardResult::backward) backward;
};

struct KernelFunction : torch::autograd::Function<KernelFunction> {
  static at::Tensor forward(AutogradContext* context, at::TensorList /*inputs*/,
                            const std::function<ForwardResult()>* forward_function) {
    ForwardResult result = (*forward_function)();
    auto backward_holder = c10::make_intrusive<BackwardHolder>();
    backward_holder->backward = std::move(result.backward);
    context->saved_data["backward"] = c10::IValue::make_capsule(std::move(backward_holder));
    context->save_for_backward(std::move(result.saved_tensors));
    return result.output;
  }

  static TensorVector backward(AutogradContext* context, const TensorVector& output_gradients) {
    const auto backward_holder =
        c10::static_intrusive_pointer_cast<BackwardHolder>(context->saved_data["backward"].toCapsule());
    TensorVector gradients = backward_holder->backward(context->get_saved_variables(), output_gradients[0]);
    gradients.emplace_back();  // Undefined gradient for `forward_function`.
    return gradients;
  }
};

}  // namespace

at::Tensor apply_differentiable(at::TensorList inputs, const std::function<ForwardResult()>& forward_function) {
  return at::GradMode::is_enabled() ? KernelFunction::apply(inputs, &forward_function) : forward_function().output;
}

kernels::Precision get_precision(const at::Tensor& tensor) {
  using kernels::Precision;
  const at::ScalarType scalar_type = tensor.scalar_type();
  TORCH_INTERNAL_ASSERT(scalar_type == at::kHalf || scalar_type == at::kBFloat16 || scalar_type == at::kFloat);
  return scalar_type == at::kHalf       ? Precision::Float16
         : scalar_type == at::kBFloat16 ? Precision::BFloat16
                                        : Precision::Float32;
}

kernels::MatrixShape get_matrix_shape(const at::Tensor& tensor) {
  return {static_cast<int>(tensor.size(0)), static_cast<int>(tensor.size(2) * tensor.size(3) * tensor.size(4)),
          static_cast<int>(tensor.size(1))};
}

kernels::Matrix get_matrix(const at::Tensor& tensor, std::int64_t first_channel) {
  TORCH_INTERNAL_ASSERT(tensor.is_contiguous(kChannelsLast));
  return {static_cast<char*>(tensor.data_ptr()) + first_channel * tensor.element_size(),
          static_cast<int>(tensor.size(1))};
}

at::Tensor pad_to_pack_multiple(const at::Tensor& tensor, std::int64_t axis) {
  const std::int64_t axis_size = tensor.size(axis);
  const auto memory_format = tensor.dim() == 5 ? kChannelsLast : at::MemoryFormat::Contiguous;
  if (axis_size % kernels::kPackSize == 0) return tensor.contiguous(memory_format);
  return apply_differentiable({tensor}, [&] {
    std::vector<std::int64_t> padded_sizes = tensor.sizes().vec();
    padded_sizes[axis] = (axis_size / kernels::kPackSize + 1) * kernels::kPackSize;
    const at::Tensor padded_tensor = at::empty(padded_sizes, tensor.options(), memory_format).zero_();
    padded_tensor.narrow(axis, 0, axis_size).copy_(tensor);
    return ForwardResult{padded_tensor, {}, [=](const TensorVector& /*saved_tensors*/, const at::Tensor& gradient) {
                           return TensorVector{gradient.narrow(axis, 0, axis_size)};
                         }};
  });
}

}  // namespace augscope
