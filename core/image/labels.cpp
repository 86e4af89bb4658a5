#include "image/labels.h"

#include <algorithm>

namespace augscope {

void Labels::add_value(int value) {
  const auto insert_position = std::ranges::lower_bound(values, value);
  if (insert_position == values.end() || *insert_position != value) values.insert(insert_position, value);
}

}  // namespace augscope
