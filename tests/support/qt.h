#pragma once

#include <QTest>

#include "support/cases.h"

/// Declares `variable` as the path of `name` in the test data. If the data is missing, skips the test. Under CI it
/// fails the test instead, unless AUGSCOPE_TEST_DATA is "none".
#define REQUIRE_DATA(variable, name)                                                                    \
  const augscope::Path variable = augscope::testing::find_test_data(name).value_or("");                 \
  if ((variable).empty() && qEnvironmentVariableIsSet("CI") && qgetenv("AUGSCOPE_TEST_DATA") != "none") \
    QFAIL("test data not found; set AUGSCOPE_TEST_DATA");                                               \
  if ((variable).empty()) QSKIP("test data not found; set AUGSCOPE_TEST_DATA")
