#include "datasets/sampling/class_locations.h"

#include <numeric>

#include "base/bytes.h"
#include "base/text.h"
#include "formats/npy.h"
#include "ops/random.h"

namespace augscope {
namespace {

std::vector<int> list_annotated_labels(const LabelScheme& label_scheme) {
  std::vector<int> label_values(label_scheme.max_label + 2);
  std::iota(label_values.begin(), label_values.end(), -1);
  return label_values;
}

/// Stratified sampling: divides the voxels of a structure into `target_count` equal chunks and samples one per chunk.
struct StratifiedVoxelSampler {
  std::int64_t voxel_count = 0;
  std::int64_t visited_count = 0;
  std::int64_t next_index = 0;
  Random rng{0};
  std::vector<std::int32_t> sampled_coordinates;

  void sample_next_index() {
    const std::int64_t target_count = std::max(std::min<std::int64_t>(10000, voxel_count), (voxel_count + 99) / 100);
    const std::int64_t sampled_count = std::ssize(sampled_coordinates) / 4;
    next_index = sampled_count == target_count
                     ? voxel_count
                     : rng.sample_integer(static_cast<int>(sampled_count * voxel_count / target_count),
                                          static_cast<int>((sampled_count + 1) * voxel_count / target_count - 1));
  }
  void sample_voxel_run(int z, int y, int x_begin, int x_end) {
    for (; next_index < visited_count + x_end - x_begin; sample_next_index())
      sampled_coordinates.insert(sampled_coordinates.end(),
                                 {0, z, y, static_cast<int>(x_begin + next_index - visited_count)});
    visited_count += x_end - x_begin;
  }
};

}  // namespace

Index3 ClassLocations::get_voxel_index(int row_index) const {
  const std::size_t item_size = coordinate_array.dtype.back() - '0';
  const auto read_coordinate = [&](std::size_t column_index) {
    const std::size_t element_index =
        coordinate_array.fortran_order ? column_index * size() + row_index : std::size_t{4} * row_index + column_index;
    return static_cast<int>(decode_numpy_scalar(
        coordinate_array.dtype, slice_bytes(coordinate_array.data, element_index * item_size, item_size)));
  };
  return {read_coordinate(1), read_coordinate(2), read_coordinate(3)};
}

std::vector<ClassLocations> sample_class_locations(const Label* labels, Shape shape, const LabelScheme& label_scheme) {
  std::vector<std::vector<int>> label_sets;
  for (const LabelScheme::Structure& structure : label_scheme.structures) label_sets.push_back(structure.label_values);
  if (label_scheme.ignore_label) label_sets.push_back(list_annotated_labels(label_scheme));
  const auto samplers = std::make_shared<std::vector<StratifiedVoxelSampler>>(label_sets.size());
  std::vector<std::vector<StratifiedVoxelSampler*>> samplers_by_label(label_scheme.max_label + 2);
  for (std::size_t set_index = 0; set_index < label_sets.size(); ++set_index) {
    for (const int value : label_sets[set_index]) samplers_by_label[value + 1].push_back(&(*samplers)[set_index]);
  }
  const auto for_each_label_run = [&](const auto& visitor) {
    for (int row_index = 0; row_index < shape.d * shape.h; ++row_index) {
      const Label* row_labels = labels + shape.get_row_offset(0, row_index);
      for (int x_begin = 0, x_end = 0; x_begin < shape.w; x_begin = x_end) {
        while (x_end < shape.w && row_labels[x_end] == row_labels[x_begin]) ++x_end;
        if (row_labels[x_begin] < -1 || row_labels[x_begin] > label_scheme.max_label) continue;
        for (StratifiedVoxelSampler* sampler : samplers_by_label[row_labels[x_begin] + 1])
          visitor(*sampler, row_index, x_begin, x_end);
      }
    }
  };
  for_each_label_run([](StratifiedVoxelSampler& sampler, int /*row*/, int x_begin, int x_end) {
    sampler.voxel_count += x_end - x_begin;
  });
  for (StratifiedVoxelSampler& sampler : *samplers) sampler.sample_next_index();
  for_each_label_run([&](StratifiedVoxelSampler& sampler, int row_index, int x_begin, int x_end) {
    sampler.sample_voxel_run(row_index / shape.h, row_index % shape.h, x_begin, x_end);
  });

  std::vector<ClassLocations> locations;
  for (const StratifiedVoxelSampler& sampler : *samplers) {
    locations.push_back({locations.size() == label_scheme.structures.size(),
                         {"i4",
                          {std::ssize(sampler.sampled_coordinates) / 4, 4},
                          false,
                          view_as_bytes(sampler.sampled_coordinates.data(), sampler.sampled_coordinates.size())},
                         samplers});
  }
  return locations;
}

std::vector<ClassLocations> parse_class_locations(const PickleNode& dict_node,
                                                  const std::shared_ptr<const void>& storage_owner) {
  std::vector<ClassLocations> locations;
  for (std::size_t i = 0; i < dict_node.items.size(); i += 2) {
    const Json key = dict_node.at(i).to_json();
    const ClassLocations& entry = locations.emplace_back(
        ClassLocations{key.is_array() && !key.empty() && key[0] <= 0,
                       dict_node.at(i + 1).to_array().value_or(PickleNode::Array{}), storage_owner});
    if (entry.size() != 0 && (entry.size() < 0 || entry.coordinate_array.shape.size() != 2 ||
                              entry.coordinate_array.shape[1] != 4 || entry.coordinate_array.dtype.size() != 2))
      throw InputError(
          fmt::format("class_locations[{}] must be a numeric array of shape (N, 4), got shape ({}) and dtype {}",
                      dump_json(key), join(entry.coordinate_array.shape), quote_text(entry.coordinate_array.dtype)));
  }
  return locations;
}

Json serialize_class_locations(const std::vector<ClassLocations>& locations, const LabelScheme& label_scheme) {
  Json dict_items = Json::array();
  for (std::size_t i = 0; i < locations.size(); ++i) {
    const LabelScheme::Structure structure = locations[i].is_annotated_set
                                                 ? LabelScheme::Structure{"", list_annotated_labels(label_scheme), true}
                                                 : label_scheme.structures[i];
    dict_items.push_back(structure.is_list ? python::encode_tuple(structure.label_values)
                                           : Json(structure.label_values[0]));
    dict_items.push_back(locations[i].size() == 0 ? Json::array()
                                                  : python::encode_array(locations[i].coordinate_array));
  }
  return python::encode_dict(dict_items);
}

}  // namespace augscope
