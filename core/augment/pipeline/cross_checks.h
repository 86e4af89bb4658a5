#pragma once

#include "pipeline/config.h"

namespace augscope {

/// Reports errors for invalid combinations of config blocks, and warnings for valid but probably unintended ones.
void run_cross_checks(const Config& config, const JsonNode& root, DiagnosticList& diagnostics);

}  // namespace augscope
