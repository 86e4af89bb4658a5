#include "transforms/bank.h"

#include <algorithm>
#include <cmath>

#include "base/bytes.h"
#include "base/error.h"
#include "base/limits.h"
#include "base/text.h"
#include "formats/npz.h"
#include "formats/sha256.h"

namespace augscope {
namespace {

constexpr int kMaxBankDimension = 1 << 20;

std::string compute_bank_digest(const Bank& bank) {
  std::string hash_input = fmt::format("{} {} {}\n", bank.class_count, bank.point_count, join(bank.domain_names));
  for (const auto& [domain_pair, values] : bank.curves) {
    const std::string_view bytes = view_as_bytes(values.data(), values.size());
    hash_input += fmt::format("{}__{} {}\n", domain_pair.first, domain_pair.second, compute_sha256(bytes));
  }
  return compute_sha256(hash_input).substr(0, 16);
}

Bank parse_bank_arrays(const std::map<std::string, NumpyArray>& arrays) {
  const auto get_array = [&](const std::string& array_name) -> const NumpyArray& {
    if (!arrays.contains(array_name))
      throw InputError(fmt::format("not a domain transfer bank: array {} is missing", quote_text(array_name)));
    return arrays.at(array_name);
  };
  const auto read_count = [&](const std::string& array_name, int min_value) {
    const std::vector<float>& numbers = get_array(array_name).numbers;
    if (numbers.size() != 1)
      throw InputError(
          fmt::format("array {} must contain one integer, got {} numbers", quote_text(array_name), numbers.size()));
    const bool is_in_range = numbers[0] >= static_cast<float>(min_value) && numbers[0] <= kMaxBankDimension;
    if (!is_in_range) {
      throw InputError(fmt::format("array {} must contain an integer from {} to {}, got {:g}", quote_text(array_name),
                                   min_value, kMaxBankDimension, numbers[0]));
    }
    return static_cast<int>(numbers[0]);
  };
  Bank bank{get_array("labels").strings, read_count("num_classes", 1), read_count("L", 2), {}};
  for (const auto& [array_name, array] : arrays) {
    const std::size_t separator_offset = array_name.find("__");
    if (separator_offset == std::string::npos) continue;
    if (array.shape != std::vector<std::size_t>{static_cast<std::size_t>(bank.class_count),
                                                static_cast<std::size_t>(bank.point_count)}) {
      throw InputError(fmt::format("array {} must have shape ({}, {}) to match num_classes and L, got ({})",
                                   quote_text(array_name), bank.class_count, bank.point_count, join(array.shape)));
    }
    if (array.numbers.empty())
      throw InputError(fmt::format("array {} must have a numeric dtype", quote_text(array_name)));
    if (!std::ranges::all_of(array.numbers, [](float value) { return std::isfinite(value); })) {
      throw InputError(fmt::format("array {} contains NaN or infinite values", quote_text(array_name)));
    }
    bank.curves[{array_name.substr(0, separator_offset), array_name.substr(separator_offset + 2)}] = array.numbers;
  }
  bank.digest = compute_bank_digest(bank);
  return bank;
}

}  // namespace

Bank Bank::load(const Path& path) {
  const std::string file_bytes = read_file(path, limits::kMaxBankBytes);
  return with_error_context(path, [&] {
    const auto is_bank_member = [](std::string_view array_name) {
      return array_name == "labels" || array_name == "L" || array_name == "num_classes" ||
             array_name.find("__") != std::string_view::npos;
    };
    return parse_bank_arrays(read_npz(file_bytes, is_bank_member, limits::kMaxBankBytes));
  });
}

void Bank::save(const Path& path) const {
  std::map<std::string, NumpyArray> arrays{{"labels", {{domain_names.size()}, {}, domain_names}},
                                           {"L", {{}, {static_cast<float>(point_count)}, {}, true}},
                                           {"num_classes", {{}, {static_cast<float>(class_count)}, {}, true}}};
  for (const auto& [domain_pair, curve_values] : curves)
    arrays[domain_pair.first + "__" + domain_pair.second] = {
        {static_cast<std::size_t>(class_count), static_cast<std::size_t>(point_count)}, curve_values, {}};
  write_file(path, {write_npz(arrays)});
}

}  // namespace augscope
