// Parsing and writing Python's pickle format. Function calls in a pickle are recorded as nodes and never executed.
#pragma once

#include <cstdint>
#include <deque>
#include <optional>

#include "base/json.h"

namespace augscope {

struct PickleNode {
  enum class Kind : std::uint8_t {
    None,
    Bool,
    Integer,
    Float,
    String,
    Bytes,
    Sequence,      ///< A Python list, tuple or set.
    Dict,          ///< A Python dict; `items` alternates keys and values.
    Global,        ///< A global reference; `text` is its name without the module.
    Call,          ///< A function call; `text` names the callable and `items` holds the arguments.
    PersistentId,  ///< `items[0]` identifies an object stored outside the pickle.
  };
  /// A non-owning view of a pickled NumPy array.
  struct Array {
    std::string_view dtype;  ///< The NumPy dtype, such as "i8".
    std::vector<std::int64_t> shape;
    bool fortran_order = false;
    std::string_view data;
  };

  Kind kind = Kind::None;
  std::int64_t integer_value = 0;
  double float_value = 0;
  std::string_view text;
  std::vector<PickleNode*> items;
  const PickleNode* state = nullptr;

  /// Returns `items[index]`. Throws InputError if `index` is out of range.
  [[nodiscard]] const PickleNode& at(std::size_t index) const;
  /// Returns the value for `key` if this node is a Dict that contains it, and otherwise null.
  [[nodiscard]] const PickleNode* find(std::string_view key) const;
  [[nodiscard]] std::optional<Array> to_array() const;
  /// Converts this node to JSON. NumPy scalars become numbers, and objects without a JSON type become null. Throws
  /// InputError if the nesting depth or value count exceeds its limit, as for a cyclic reference.
  [[nodiscard]] Json to_json() const;
};

class Pickle {
 public:
  /// Parses `bytes`, which must outlive this object. Throws InputError unless `bytes` is a complete pickle of protocol
  /// 2 to 5.
  explicit Pickle(std::string_view bytes);
  Pickle(const Pickle&) = delete;
  Pickle& operator=(const Pickle&) = delete;

  [[nodiscard]] const PickleNode& get_root() const { return *root_; }

 private:
  std::deque<PickleNode> nodes_;
  const PickleNode* root_;
};

/// Encoders for the Python types that JSON lacks, as input for serialize_pickle(). They embed opcodes as JSON binary
/// values, which cannot occur in parsed JSON text.
namespace python {

[[nodiscard]] Json encode_tuple(const Json& items);
/// Encodes a dict with keys of any type. `keys_and_values` alternates keys and values.
[[nodiscard]] Json encode_dict(const Json& keys_and_values);
[[nodiscard]] Json encode_bytes(std::string_view data);
/// Encodes a C-ordered NumPy array.
[[nodiscard]] Json encode_array(const PickleNode::Array& array);
[[nodiscard]] Json encode_global(const std::string& module_name, const std::string& name);
[[nodiscard]] Json encode_call(const std::string& module_name, const std::string& name, const Json& arguments);
[[nodiscard]] Json encode_persistent_id(const Json& id);

/// Returns `value` as a pickle. torch.load expects `protocol` 2; values from encode_bytes() require protocol 3.
[[nodiscard]] std::string serialize_pickle(const Json& value, int protocol);

}  // namespace python
}  // namespace augscope
