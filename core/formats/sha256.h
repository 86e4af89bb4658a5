#pragma once

#include <string>
#include <string_view>

namespace augscope {

/// Returns the SHA-256 (FIPS 180-4) of `bytes` in lowercase hex. It is implemented here because the core must build
/// with PyTorch as its only dependency.
[[nodiscard]] std::string compute_sha256(std::string_view bytes);

}  // namespace augscope
