#include <algorithm>
#include <bit>
#include <cmath>
#include <unordered_map>

#include "base/bytes.h"
#include "base/text.h"
#include "formats/npy.h"
#include "formats/pickle.h"

namespace augscope {
namespace {

using Kind = PickleNode::Kind;
using PickleNodeList = std::vector<PickleNode*>;

constexpr std::size_t kMaxPickleValues = 1 << 23;
constexpr int kMaxPickleDepth = 64;

[[noreturn]] void throw_corrupt_pickle(std::string_view cause) {
  throw InputError(fmt::format("corrupt pickle: {}", cause));
}

void check_pickle_value_count(std::size_t value_count) {
  if (value_count > kMaxPickleValues)
    throw InputError(fmt::format("the pickle exceeds the limit of {} values", kMaxPickleValues));
}

/// The pickle stack machine documented in Python's pickletools. It neither imports modules nor calls functions.
class Unpickler {
 public:
  Unpickler(std::string_view bytes, std::deque<PickleNode>& nodes) : bytes_(bytes), nodes_(nodes) {}

  const PickleNode* parse_root() {
    if (!bytes_.starts_with('\x80')) throw InputError("not a pickle of protocol 2 or later");
    for (auto opcode = read_value<std::uint8_t>(); opcode != '.'; opcode = read_value<std::uint8_t>()) {
      if (!handle_scalar_opcode(opcode) && !handle_container_opcode(opcode) && !handle_object_opcode(opcode) &&
          !handle_control_opcode(opcode))
        throw InputError(fmt::format("unsupported pickle opcode {:#04x} at offset {}", opcode, offset_ - 1));
    }
    return pop_node();
  }

 private:
  std::string_view read_bytes(std::uint64_t size_bytes) {
    return slice_bytes(bytes_, std::exchange(offset_, offset_ + size_bytes), size_bytes);
  }
  template <class T>
  T read_value() {
    return read_value_at<T>(read_bytes(sizeof(T)), 0);
  }
  std::string_view read_line() {
    const std::string_view text = read_bytes(bytes_.find('\n', offset_) - offset_);
    read_bytes(1);
    return text;
  }

  void add_to_value_count(std::size_t value_count) {
    value_count_ += value_count;
    check_pickle_value_count(value_count_);
  }
  bool push_node(PickleNode node) {
    add_to_value_count(1 + node.items.size());
    stack_.push_back(&nodes_.emplace_back(std::move(node)));
    return true;
  }
  PickleNodeList pop_to_size(std::size_t stack_size) {
    if (stack_size > stack_.size()) throw_corrupt_pickle("stack underflow");
    PickleNodeList items(stack_.begin() + static_cast<std::ptrdiff_t>(stack_size), stack_.end());
    stack_.resize(stack_size);
    return items;
  }
  PickleNodeList pop_items(std::size_t item_count) { return pop_to_size(stack_.size() - item_count); }
  PickleNodeList pop_to_mark() {
    if (mark_positions_.empty()) throw_corrupt_pickle("missing MARK opcode");
    const std::size_t mark_position = mark_positions_.back();
    mark_positions_.pop_back();
    return pop_to_size(mark_position);
  }
  PickleNode* pop_node() { return pop_items(1)[0]; }
  PickleNode& get_stack_top() {
    if (stack_.empty()) throw_corrupt_pickle("stack underflow");
    return *stack_.back();
  }
  bool append_to_stack_top(const PickleNodeList& items) {
    get_stack_top().items.insert(get_stack_top().items.end(), items.begin(), items.end());
    return true;
  }

  bool push_integer(std::int64_t value) { return push_node({.kind = Kind::Integer, .integer_value = value}); }
  bool push_long(std::string_view encoded_bytes) {
    std::int64_t value = !encoded_bytes.empty() && static_cast<signed char>(encoded_bytes.back()) < 0 ? -1 : 0;
    std::memcpy(&value, encoded_bytes.data(), std::min(encoded_bytes.size(), sizeof value));
    return push_integer(value);
  }
  template <class Size>
  bool push_string(Kind kind) {
    return push_node({.kind = kind, .text = read_bytes(read_value<Size>())});
  }

  bool handle_scalar_opcode(int opcode) {
    switch (opcode) {
      case 'N':
        return push_node({});
      case 0x88:
      case 0x89:
        return push_node({.kind = Kind::Bool, .integer_value = opcode == 0x88 ? 1 : 0});
      case 'K':
        return push_integer(read_value<std::uint8_t>());
      case 'M':
        return push_integer(read_value<std::uint16_t>());
      case 'J':
        return push_integer(read_value<std::int32_t>());
      case 0x8A:
        return push_long(read_bytes(read_value<std::uint8_t>()));
      case 'G':
        return push_node({.kind = Kind::Float,
                          .float_value = std::bit_cast<double>(__builtin_bswap64(read_value<std::uint64_t>()))});
      case 'U':
      case 0x8C:
        return push_string<std::uint8_t>(Kind::String);
      case 'T':
      case 'X':
        return push_string<std::uint32_t>(Kind::String);
      case 0x8D:
        return push_string<std::uint64_t>(Kind::String);
      case 'C':
        return push_string<std::uint8_t>(Kind::Bytes);
      case 'B':
        return push_string<std::uint32_t>(Kind::Bytes);
      case 0x8E:
      case 0x96:
        return push_string<std::uint64_t>(Kind::Bytes);
      default:
        return false;
    }
  }

  bool handle_container_opcode(int opcode) {
    switch (opcode) {
      case ']':
      case ')':
      case 0x8F:
        return push_node({Kind::Sequence});
      case '}':
        return push_node({Kind::Dict});
      case 't':
      case 0x91:
        return push_node({.kind = Kind::Sequence, .items = pop_to_mark()});
      case 0x85:
      case 0x86:
      case 0x87:
        return push_node({.kind = Kind::Sequence, .items = pop_items(opcode - 0x84)});
      case 'a':
        return append_to_stack_top(pop_items(1));
      case 's':
        return append_to_stack_top(pop_items(2));
      case 'e':
      case 'u':
      case 0x90:
        return append_to_stack_top(pop_to_mark());
      default:
        return false;
    }
  }

  bool handle_object_opcode(int opcode) {
    switch (opcode) {
      case 'c':
        read_line();
        return push_node({.kind = Kind::Global, .text = read_line()});
      case 0x93:
        return push_node({.kind = Kind::Global, .text = pop_items(2)[1]->text});
      case 'R':
      case 0x81: {
        const PickleNodeList operands = pop_items(2);
        if (operands[0]->text == "OrderedDict") return push_node({Kind::Dict});
        return push_node({.kind = Kind::Call, .text = operands[0]->text, .items = operands[1]->items});
      }
      case 'b': {
        const PickleNode* state = pop_node();
        get_stack_top().state = state;
        return true;
      }
      case 'Q':
        return push_node({.kind = Kind::PersistentId, .items = pop_items(1)});
      default:
        return false;
    }
  }

  bool handle_control_opcode(int opcode) {
    if (opcode == 0x80 || opcode == 0x95) {
      read_bytes(opcode == 0x80 ? 1 : 8);
    } else if (opcode == '(') {
      mark_positions_.push_back(stack_.size());
    } else if (opcode == 'q' || opcode == 'r' || opcode == 0x94) {
      const std::size_t memo_index = opcode == 'q'   ? read_value<std::uint8_t>()
                                     : opcode == 'r' ? read_value<std::uint32_t>()
                                                     : memo_.size();
      memo_[memo_index] = &get_stack_top();
    } else if (opcode == 'h' || opcode == 'j') {
      const auto memo_entry = memo_.find(opcode == 'h' ? read_value<std::uint8_t>() : read_value<std::uint32_t>());
      if (memo_entry == memo_.end()) throw_corrupt_pickle("undefined memo index");
      stack_.push_back(memo_entry->second);
    } else if (opcode == '0') {
      pop_node();
    } else {
      return opcode == 0x98;
    }
    add_to_value_count(1);
    return true;
  }

  std::string_view bytes_;
  std::deque<PickleNode>& nodes_;
  std::size_t offset_ = 0;
  std::size_t value_count_ = 0;
  PickleNodeList stack_;
  std::vector<std::size_t> mark_positions_;
  std::unordered_map<std::size_t, PickleNode*> memo_;
};

/// Returns the content of a bytes object. Protocol 2 has no bytes type and stores a call that encodes a string as
/// Latin-1.
std::string decode_pickled_bytes(const PickleNode& node) {
  if (node.kind != Kind::Call) return std::string(node.text);
  const std::string_view text = node.at(0).text;
  std::string bytes;
  for (std::size_t offset = 0; offset < text.size(); ++offset) {
    const unsigned lead_byte = read_value_at<std::uint8_t>(text, offset);
    bytes += static_cast<char>(
        lead_byte < 0x80 ? lead_byte : (lead_byte << 6U) | (read_value_at<std::uint8_t>(text, ++offset) & 63U));
  }
  return bytes;
}

Json convert_numpy_scalar_to_json(std::string_view dtype, std::string_view item_bytes) {
  const double value = decode_numpy_scalar(dtype, item_bytes);
  return dtype[0] == 'f' ? Json(value) : dtype[0] == 'b' ? Json(value != 0) : Json(std::llround(value));
}

Json convert_pickle_node_to_json(const PickleNode& node, int nesting_depth, std::size_t& value_count) {
  value_count += 1 + node.text.size() / 16;
  check_pickle_value_count(value_count);
  if (nesting_depth > kMaxPickleDepth)
    throw InputError(fmt::format("the pickle's nesting depth exceeds the limit of {}", kMaxPickleDepth));
  Json json;
  switch (node.kind) {
    case Kind::Bool:
      return node.integer_value != 0;
    case Kind::Integer:
      return node.integer_value;
    case Kind::Float:
      return node.float_value;
    case Kind::String:
      return node.text;
    case Kind::Sequence:
      json = Json::array();
      for (const PickleNode* item : node.items)
        json.push_back(convert_pickle_node_to_json(*item, nesting_depth + 1, value_count));
      return json;
    case Kind::Dict:
      json = Json::object();
      for (std::size_t i = 0; i < node.items.size(); i += 2) {
        const Json key = convert_pickle_node_to_json(node.at(i), nesting_depth + 1, value_count);
        value_count += json.size() / 16;
        json[key.is_string() ? key.get<std::string>() : dump_json(key)] =
            convert_pickle_node_to_json(node.at(i + 1), nesting_depth + 1, value_count);
      }
      return json;
    case Kind::Call:
      if (node.text == "scalar" && node.at(1).items.size() <= 2 && node.at(0).at(0).text.find_first_of("fiub") == 0)
        return convert_numpy_scalar_to_json(node.at(0).at(0).text, decode_pickled_bytes(node.at(1)).substr(0, 8));
      return json;
    default:
      return json;
  }
}

}  // namespace

Pickle::Pickle(std::string_view bytes) : root_(Unpickler(bytes, nodes_).parse_root()) {}

const PickleNode& PickleNode::at(std::size_t index) const {
  if (index >= items.size())
    throw_corrupt_pickle(fmt::format("expected at least {} items, found {}", index + 1, items.size()));
  return *items[index];
}

const PickleNode* PickleNode::find(std::string_view key) const {
  for (std::size_t i = 0; kind == Kind::Dict && i + 1 < items.size(); i += 2) {
    if (items[i]->kind == Kind::String && items[i]->text == key) return items[i + 1];
  }
  return nullptr;
}

std::optional<PickleNode::Array> PickleNode::to_array() const {
  const auto make_array = [](const PickleNode& dtype, const PickleNode& shape, bool fortran_order,
                             const PickleNode& data) {
    Array array{dtype.kind == Kind::String ? dtype.text : dtype.at(0).text, {}, fortran_order, data.text};
    for (const PickleNode* extent : shape.items) array.shape.push_back(extent->integer_value);
    return array;
  };
  if (kind != Kind::Call) return std::nullopt;
  if (text == "ndarray") return make_array(at(1), at(0), false, at(2));
  if (text == "_frombuffer") return make_array(at(1), at(2), at(3).text != "C", at(0));
  if (text == "_reconstruct" && state != nullptr)
    return make_array(state->at(2), state->at(1), state->at(3).integer_value != 0, state->at(4));
  return std::nullopt;
}

Json PickleNode::to_json() const {
  std::size_t value_count = 0;
  return convert_pickle_node_to_json(*this, 0, value_count);
}

}  // namespace augscope
