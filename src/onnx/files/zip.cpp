#include "onnx/files/zip.hpp"

#include <minizip/unzip.h>

#include <memory>

#include "base/error.hpp"

namespace dg::onnx {
namespace {

void expect_intact(bool holds) {
  if (!holds) throw InputError() << "the zip archive is damaged or cut off";
}

// minizip's view of bytes in memory.
struct MemoryFile {
  zlib_filefunc64_def functions() {
    zlib_filefunc64_def table{};
    table.opaque = this;
    table.zopen64_file = [](void* self, const void*, int) { return self; };
    table.zclose_file = table.zerror_file = [](void*, void*) { return 0; };
    table.ztell64_file = [](void* self, void*) { return static_cast<MemoryFile*>(self)->position; };
    table.zread_file = [](void* self, void*, void* to, uLong count) -> uLong {
      MemoryFile& file = *static_cast<MemoryFile*>(self);
      count = file.bytes.copy(static_cast<char*>(to), count, file.position);
      file.position += count;
      return count;
    };
    table.zseek64_file = [](void* self, void*, ZPOS64_T offset, int origin) {
      MemoryFile& file = *static_cast<MemoryFile*>(self);
      if (origin != ZLIB_FILEFUNC_SEEK_SET)
        offset += origin == ZLIB_FILEFUNC_SEEK_END ? file.bytes.size() : file.position;
      if (offset > file.bytes.size()) return -1L;
      file.position = offset;
      return 0L;
    };
    return table;
  }

  std::string_view bytes;
  ZPOS64_T position = 0;
};

// Grows the result as it goes, since the archive may lie about the size.
std::string unpack_current(unzFile zip, const unz_file_info64& entry) {
  if (entry.compression_method != 0 && entry.compression_method != Z_DEFLATED)
    throw InputError() << "zip method " << entry.compression_method << " is not supported";
  expect_intact(unzOpenCurrentFile(zip) == UNZ_OK);
  std::string contents;
  std::string block(1 << 16, 0);
  int count = 0;
  while ((count = unzReadCurrentFile(zip, block.data(), block.size())) > 0) contents.append(block, 0, count);
  // Closing it compares the checksum.
  expect_intact(count == 0 && unzCloseCurrentFile(zip) == UNZ_OK &&
                contents.size() == entry.uncompressed_size);
  return contents;
}

}  // namespace

bool is_zip(std::string_view bytes) {
  return bytes.starts_with("PK\x03\x04") || bytes.starts_with("PK\x05\x06");
}

void for_each_zipped(
    std::string_view archive,
    const std::function<void(const std::string&, const std::function<std::string()>&)>& visit) {
  // minizip cannot open an archive of no files.
  constexpr std::string_view kEmpty("PK\x05\x06\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0", 22);
  if (archive == kEmpty) return;
  MemoryFile file{archive};
  zlib_filefunc64_def functions = file.functions();
  const std::unique_ptr<void, int (*)(unzFile)> zip(unzOpen2_64("", &functions), unzClose);
  unz_global_info64 directory{};
  expect_intact(zip && unzGetGlobalInfo64(zip.get(), &directory) == UNZ_OK);
  std::string name(1 << 16, 0);
  size_t unclaimed = archive.size();
  for (ZPOS64_T number = 0; number < directory.number_entry; ++number) {
    unz_file_info64 entry{};
    expect_intact((number == 0 || unzGoToNextFile(zip.get()) == UNZ_OK) &&
                  unzGetCurrentFileInfo64(zip.get(), &entry, name.data(), name.size(), nullptr, 0, nullptr,
                                          0) == UNZ_OK);
    // Entries that shared their data could unpack to any multiple of the archive.
    expect_intact(entry.compressed_size <= unclaimed);
    unclaimed -= entry.compressed_size;
    visit(name.substr(0, entry.size_filename), [&] { return unpack_current(zip.get(), entry); });
  }
}

}  // namespace dg::onnx
