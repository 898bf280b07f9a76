#include "onnx/files/zip.hpp"

#define ZLIB_CONST
#include <zlib.h>

#include <array>
#include <memory>

#include "base/error.hpp"

namespace dg::onnx {
namespace {

constexpr std::string_view kFileMark = "PK\x03\x04";
constexpr std::string_view kEntryMark = "PK\x01\x02";
constexpr std::string_view kEndMark = "PK\x05\x06";
constexpr std::string_view kLocatorMark = "PK\x06\x07";
// A 32-bit field with this value has its true value in a zip64 record.
constexpr uint64_t kSeeZip64 = 0xffffffff;

[[noreturn]] void throw_damaged() { throw InputError() << "the zip archive is damaged or cut off"; }

// Reads little-endian fields one after another.
class Cursor {
 public:
  Cursor(std::string_view bytes, uint64_t offset) : rest_(bytes) { take(offset); }

  bool at(std::string_view mark) const { return rest_.starts_with(mark); }
  bool done() const { return rest_.empty(); }

  std::string_view take(uint64_t count) {
    if (count > rest_.size()) throw_damaged();
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  uint64_t number(size_t width) {
    uint64_t value = 0;
    take(width).copy(reinterpret_cast<char*>(&value), width);
    return value;
  }

 private:
  std::string_view rest_;
};

struct Directory {
  uint64_t entries;
  uint64_t offset;
};

Directory find_directory(std::string_view archive) {
  constexpr size_t kLocatorSize = 20;
  const size_t end = archive.rfind(kEndMark);
  if (end == std::string_view::npos) throw_damaged();
  if (end < kLocatorSize || !Cursor(archive, end - kLocatorSize).at(kLocatorMark)) {
    return {Cursor(archive, end + 10).number(2), Cursor(archive, end + 16).number(4)};
  }
  const std::string_view record = Cursor(archive, Cursor(archive, end - kLocatorSize + 8).number(8)).take(56);
  return {Cursor(record, 32).number(8), Cursor(record, 48).number(8)};
}

std::string_view zip64_field(std::string_view extra_fields) {
  for (Cursor fields(extra_fields, 0); !fields.done();) {
    const uint64_t id = fields.number(2);
    const std::string_view field = fields.take(fields.number(2));
    if (id == 1) return field;
  }
  return {};
}

std::string_view file_data(std::string_view archive, uint64_t offset, uint64_t size) {
  Cursor file(archive, offset);
  if (!file.at(kFileMark)) throw_damaged();
  file.take(26);
  const uint64_t name_length = file.number(2);
  file.take(name_length + file.number(2));
  return file.take(size);
}

ZipEntry read_entry(std::string_view archive, Cursor& directory) {
  ZipEntry entry;
  directory.take(10);
  const uint64_t method = directory.number(2);
  if (method != 0 && method != Z_DEFLATED)
    throw InputError() << "zip method " << method << " is not supported";
  entry.deflated = method == Z_DEFLATED;
  directory.take(4);
  entry.checksum = directory.number(4);
  uint64_t packed_size = directory.number(4);
  entry.size = directory.number(4);
  const uint64_t name_length = directory.number(2);
  const uint64_t extra_length = directory.number(2);
  const uint64_t comment_length = directory.number(2);
  directory.take(8);
  uint64_t offset = directory.number(4);
  entry.name = directory.take(name_length);
  Cursor wide(zip64_field(directory.take(extra_length)), 0);
  directory.take(comment_length);
  for (uint64_t* field : {&entry.size, &packed_size, &offset}) {
    if (*field == kSeeZip64) *field = wide.number(8);
  }
  entry.packed = file_data(archive, offset, packed_size);
  return entry;
}

// Grows the result as it goes, and stops soon after `size`: the archive may lie about that.
std::string inflated(std::string_view packed, uint64_t size) {
  z_stream stream{};
  if (inflateInit2(&stream, -MAX_WBITS) != Z_OK) throw InternalError() << "zlib did not start";
  const std::unique_ptr<z_stream, int (*)(z_stream*)> closer(&stream, inflateEnd);
  std::string contents;
  std::array<char, 1 << 16> block{};
  for (int status = Z_OK; status == Z_OK && contents.size() <= size;) {
    const std::string_view rest = packed.substr(stream.total_in, block.size());
    stream.next_in = reinterpret_cast<const Bytef*>(rest.data());
    stream.avail_in = rest.size();
    stream.next_out = reinterpret_cast<Bytef*>(block.data());
    stream.avail_out = block.size();
    status = inflate(&stream, Z_NO_FLUSH);
    contents.append(block.data(), block.size() - stream.avail_out);
  }
  return contents;
}

}  // namespace

bool is_zip(std::string_view bytes) { return bytes.starts_with(kFileMark) || bytes.starts_with(kEndMark); }

std::vector<ZipEntry> list_zip(std::string_view archive) {
  const Directory directory = find_directory(archive);
  Cursor cursor(archive, directory.offset);
  std::vector<ZipEntry> entries;
  // Entries that shared their data could unpack to any multiple of the archive.
  for (size_t packed = 0; cursor.at(kEntryMark);) {
    packed += entries.emplace_back(read_entry(archive, cursor)).packed.size();
    if (packed > archive.size()) throw_damaged();
  }
  if (entries.size() != directory.entries) throw_damaged();
  return entries;
}

std::string unpack(const ZipEntry& entry) {
  std::string contents = entry.deflated ? inflated(entry.packed, entry.size) : std::string(entry.packed);
  if (contents.size() != entry.size ||
      crc32_z(0, reinterpret_cast<const Bytef*>(contents.data()), contents.size()) != entry.checksum) {
    throw_damaged();
  }
  return contents;
}

}  // namespace dg::onnx
