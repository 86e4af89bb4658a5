#pragma once

#include "image/volume.h"

namespace augscope {

/// Generates a procedural T2-like scan of a spine segment. The field of view is 128 mm per axis for any `shape`.
/// Labels: 1 vertebrae, 2 discs, 3 spinal canal, 4 cord, 5 aorta.
[[nodiscard]] Scan make_spine_phantom(Shape shape = {128, 128, 128});

}  // namespace augscope
