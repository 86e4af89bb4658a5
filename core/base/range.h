#pragma once

namespace augscope {

/// A closed interval. A config specifies it as [low, high], or as one number for both bounds.
struct Range {
  float low = 0;
  float high = 0;
};

}  // namespace augscope
