#include "datasets/preprocessed/array_file.h"

#ifndef AUGSCOPE_CORE_ONLY
#include <b2nd.h>
#endif

#include <algorithm>
#include <mutex>

#include "base/file_handle.h"
#include "base/text.h"
#include "formats/npy.h"
#include "formats/zip.h"
#include "image/grid.h"

namespace augscope {
namespace {

class NumpyFile final : public ArrayFile {
 public:
  NumpyFile(const Path& path, const std::string& member_name) : file_(path) {
    std::string_view bytes = file_.get_bytes();
    if (path.extension() == ".npz") {
      const std::vector<ZipMember> members = list_zip_members(bytes);
      const auto zip_member = std::ranges::find(members, member_name + ".npy", &ZipMember::name);
      if (zip_member == members.end())
        throw InputError(fmt::format("the archive has no array {}", quote_text(member_name)));
      if (!zip_member->is_stored()) inflated_bytes_ = zip_member->decompress();
      bytes = zip_member->is_stored() ? zip_member->compressed_data : inflated_bytes_;
    }
    array_ = NpyView::from_bytes(bytes);
    if (array_.fortran_order) throw InputError("the array is in Fortran order; expected C order");
    set_metadata(array_.dtype, array_.shape);
  }

  void read_rows(int channel_index, const Box& box, char* output) const override {
    // Full-height slices are contiguous in the file, so a single read copies all of them.
    const int slices_per_read = box.size[1] == get_shape().h ? box.size[0] : 1;
    const std::size_t size_bytes = array_.item_size_bytes * slices_per_read * box.size[1] * get_shape().w;
    for (int z = box.start[0]; z < box.start[0] + box.size[0]; z += slices_per_read, output += size_bytes) {
      const std::string_view chunk = array_.data.substr(
          array_.item_size_bytes * (channel_index * get_shape().size() + get_shape().get_row_offset(z, box.start[1])),
          size_bytes);
      if (inflated_bytes_.empty()) {
        file_.read_range(chunk, output);
      } else {
        std::ranges::copy(chunk, output);
      }
    }
  }

 private:
  MappedFile file_;
  std::string inflated_bytes_;
  NpyView array_;
};

#ifndef AUGSCOPE_CORE_ONLY
void initialize_blosc() {
  static std::once_flag init_flag;
  std::call_once(init_flag, blosc2_init);
}

class BloscFile final : public ArrayFile {
 public:
  explicit BloscFile(const Path& path) {
    initialize_blosc();
    b2nd_array_t* raw_array = nullptr;
    if (b2nd_open(path.c_str(), &raw_array) < 0) throw InputError("the file is missing, truncated or corrupt");
    array_.reset(raw_array);
    const std::string dtype = raw_array->dtype != nullptr ? raw_array->dtype : "";
    set_metadata(dtype.substr(std::min<std::size_t>(1, dtype.size())),
                 {raw_array->shape, raw_array->shape + raw_array->ndim});
  }

  void read_rows(int channel_index, const Box& box, char* output) const override {
    const std::array<std::int64_t, 4> start{channel_index, box.start[0], box.start[1], 0};
    const std::array<std::int64_t, 4> size{1, box.size[0], box.size[1], get_shape().w};
    const std::array<std::int64_t, 4> stop{channel_index + 1, start[1] + size[1], start[2] + size[2], size[3]};
    const std::int64_t size_bytes = size[1] * size[2] * size[3] * (get_dtype().back() - '0');
    if (b2nd_get_slice_cbuffer(array_.get(), start.data(), stop.data(), output, size.data(), size_bytes) < 0)
      throw InputError(fmt::format("corrupt Blosc array: cannot decompress slices [{}, {}) of channel {}", start[1],
                                   stop[1], channel_index));
  }

 private:
  std::unique_ptr<b2nd_array_t, decltype(&b2nd_free)> array_{nullptr, b2nd_free};
};
#endif

}  // namespace

#ifdef AUGSCOPE_CORE_ONLY
void write_blosc(const Path& path, const std::string& /*dtype*/, int /*channel_count*/, Shape /*shape*/,
                 const void* /*values*/) {
  throw EnvironmentError(fmt::format(
      "{}: this build has no Blosc and cannot write .b2nd files; preprocess with --format npz", path.string()));
}
#else
void write_blosc(const Path& path, const std::string& dtype, int channel_count, Shape shape, const void* values) {
  initialize_blosc();
  blosc2_cparams compression_params = BLOSC2_CPARAMS_DEFAULTS;
  compression_params.typesize = dtype.back() - '0';
  compression_params.compcode = BLOSC_LZ4;
  // Skip compression for float32: resampled intensities have a low compression ratio, and decompression reduces the
  // loader throughput.
  compression_params.clevel = dtype == "f4" ? 0 : 5;
  blosc2_storage storage = BLOSC2_STORAGE_DEFAULTS;
  storage.contiguous = true;
  storage.cparams = &compression_params;
  // Use near-equal chunk extents, because Blosc pads the last chunk to the full chunk size.
  const auto compute_chunk_extent = [](int extent, int max_extent) {
    return (extent - 1) / ((extent - 1) / max_extent + 1) + 1;
  };
  const std::array<std::int64_t, 4> extents{channel_count, shape.d, shape.h, shape.w};
  const std::array block_shape{1, 1, compute_chunk_extent(shape.h, std::max(1, 16384 / shape.w)), shape.w};
  const std::array chunk_shape{1, compute_chunk_extent(shape.d, std::clamp((1 << 22) / (shape.h * shape.w), 1, 16)),
                               shape.h, shape.w};
  const std::unique_ptr<b2nd_context_t, decltype(&b2nd_free_ctx)> context(
      b2nd_create_ctx(&storage, 4, extents.data(), chunk_shape.data(), block_shape.data(), ("<" + dtype).c_str(),
                      DTYPE_NUMPY_FORMAT, nullptr, 0),
      b2nd_free_ctx);
  b2nd_array_t* raw_array = nullptr;
  const bool is_filled = context && b2nd_from_cbuffer(context.get(), &raw_array, values,
                                                      shape.size() * channel_count * compression_params.typesize) >= 0;
  const std::unique_ptr<b2nd_array_t, decltype(&b2nd_free)> array(raw_array, b2nd_free);
  std::uint8_t* frame = nullptr;
  std::int64_t frame_size = 0;
  bool is_copy = false;
  if (!is_filled || b2nd_to_cframe(raw_array, &frame, &frame_size, &is_copy) < 0)
    throw EnvironmentError(fmt::format("{}: Blosc compression failed", path.string()));
  const std::unique_ptr<std::uint8_t, decltype(&std::free)> frame_owner(is_copy ? frame : nullptr, std::free);
  write_file(path, {view_as_bytes(frame, frame_size)});
}
#endif

std::unique_ptr<ArrayFile> ArrayFile::open(const Path& path, const std::string& member_name) {
  return with_error_context(path, [&]() -> std::unique_ptr<ArrayFile> {
    if (path.extension() != ".b2nd") return std::make_unique<NumpyFile>(path, member_name);
#ifdef AUGSCOPE_CORE_ONLY
    throw EnvironmentError("this build has no Blosc and cannot read .b2nd files; preprocess with --format npz");
#else
    return std::make_unique<BloscFile>(path);
#endif
  });
}

void ArrayFile::set_metadata(std::string dtype, const std::vector<std::size_t>& extents) {
  if (extents.size() != 4)
    throw InputError(fmt::format("the array has {} dimensions; expected 4 (channel, z, y, x)", extents.size()));
  const std::vector<double> sizes(extents.begin(), extents.end());
  check_volume_size("the array", sizes[1], sizes[2], sizes[3], sizes[0]);
  dtype_ = std::move(dtype);
  channel_count_ = static_cast<int>(extents[0]);
  shape_ = {static_cast<int>(extents[1]), static_cast<int>(extents[2]), static_cast<int>(extents[3])};
}

}  // namespace augscope
