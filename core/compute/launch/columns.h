// Launchers for channels-last tensors with element type T. Arithmetic is in float.
//
//   map_columns<T>(target, shape, inputs, output, binder)
//       Sets output[row][column] = f(row, a, b).
//   sum_columns<T, N>(target, shape, inputs, binder, finalizer)
//       Sums the SumTerms<N> that f(row, a, b) returns over the rows of each sample, and calls
//       finalizer(sample_index, column, sums) with the N sums in double precision.
//
// binder(sample_index, column) loads the constants of that column and returns the functor f. `row` indexes the
// concatenated rows of all samples. a and b are the input elements; b is 0 if there is one input. `output` may alias an
// input. Sums use a fixed block partition.
#pragma once

#include "compute/launch/launchers.h"
#include "compute/launch/matrix.h"

namespace augscope::kernels {

template <int kMatrixCount>
struct InputMatrices {
  Matrix matrices[kMatrixCount];
};

template <int kTermCount>
struct SumTerms {
  float values[kTermCount];
};

/// kPackSize contiguous elements, aligned for 16-byte vector loads and stores on a GPU.
template <class T>
struct alignas(16) Pack {
  T values[kPackSize];
};

/// Loads kPackSize elements. `elements` must be 16-byte aligned.
template <class T>
AUG_DEVICE Pack<T> load_pack(const T* elements) {
  Pack<T> pack;
#ifdef __CUDACC__
  pack = *reinterpret_cast<const Pack<T>*>(elements);
#else
  memcpy(&pack, elements, sizeof pack);
#endif
  return pack;
}

}  // namespace augscope::kernels

#ifdef __CUDACC__
#include "compute/launch/columns_cuda.h"
#else
#include "compute/launch/columns_cpu.h"
#endif
