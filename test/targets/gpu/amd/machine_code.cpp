#include "targets/gpu/amd/machine_code.hpp"

#include <elf.h>

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <tuple>

#include "base/error.hpp"
#include "targets/gpu/device/vendor/call.hpp"
#include "targets/gpu/device/vendor/libraries.hpp"

namespace dg::gpu {
namespace {

struct MachineInstruction {
  std::string text;
  std::vector<uint64_t> next;  // the addresses that can follow it

  bool is(std::string_view prefix) const { return text.starts_with(prefix); }
  bool multiplies() const { return is("v_mfma") || is("v_wmma"); }
  bool loads() const { return is("global_load") || is("flat_load"); }

  // How many loads may still be under way after it, if it waits for any.
  std::optional<int> loads_left() const {
    const auto number_after = [&](size_t at) { return std::stoi(text.substr(at + 1), nullptr, 0); };
    if (is("s_wait_loadcnt_dscnt")) return number_after(text.find(' ')) >> 8;
    if (is("s_wait_loadcnt")) return number_after(text.find(' '));
    const size_t count = is("s_waitcnt") ? text.find("vmcnt(") : std::string::npos;
    if (count == std::string::npos) return std::nullopt;
    return number_after(text.find('(', count));
  }
};

using Listing = std::map<uint64_t, MachineInstruction>;  // by address

template <class T>
T read_at(std::string_view bytes, size_t offset) {
  T value{};
  bytes.copy(reinterpret_cast<char*>(&value), sizeof value, offset);
  return value;
}

std::string_view text_section(std::string_view code) {
  const auto header = read_at<Elf64_Ehdr>(code, 0);
  for (size_t i = 0; i < header.e_shnum; ++i) {
    const auto section = read_at<Elf64_Shdr>(code, header.e_shoff + (i * header.e_shentsize));
    if ((section.sh_flags & SHF_EXECINSTR) != 0) return code.substr(section.sh_offset, section.sh_size);
  }
  throw InternalError() << "the code object has no instructions";
}

Listing disassemble(std::string_view code, const Architecture& architecture) {
  struct Reader {
    std::string_view bytes;
    std::string line;
  } reader = {text_section(code)};
  const auto read = +[](uint64_t from, char* to, uint64_t size, void* self) -> uint64_t {
    return static_cast<Reader*>(self)->bytes.copy(to, size, from);
  };
  const auto print = +[](const char* line, void* self) { static_cast<Reader*>(self)->line = line; };
  const auto annotate = +[](uint64_t, void*) {};

  const VendorLibrary comgr = {open_vendor_library(Vendor::kAmd, {"libamd_comgr.so.3", "libamd_comgr.so.2"})};
  const Call<uint64_t, uint64_t, void*, uint64_t*> decode(comgr, "amd_comgr_disassemble_instruction");
  uint64_t decoder = 0;
  Call<const char*, decltype(read), decltype(print), decltype(annotate), uint64_t*>(
      comgr, "amd_comgr_create_disassembly_info")(("amdgcn-amd-amdhsa--" + architecture.name).c_str(), read,
                                                  print, annotate, &decoder);
  Listing listing;
  for (uint64_t address = 0, size = 0; address < reader.bytes.size(); address += size) {
    decode(decoder, address, &reader, &size);
    MachineInstruction& instruction = listing[address];
    instruction.text = reader.line.substr(reader.line.find_first_not_of(" \t"));
    if (instruction.is("s_branch") || instruction.is("s_cbranch"))
      instruction.next.push_back(address + size + (int64_t{4} * read_at<int16_t>(reader.bytes, address)));
    if (!instruction.is("s_branch") && !instruction.is("s_endpgm") && address + size < reader.bytes.size())
      instruction.next.push_back(address + size);
  }
  Call<uint64_t>(comgr, "amd_comgr_destroy_disassembly_info")(decoder);
  return listing;
}

// Follows every path from a barrier to the first matrix instruction. The loads on the way are those of the
// next step, and the path with the most of them should arrive with all still under way.
bool waits_before_multiplying(const Listing& listing) {
  constexpr int kMostCounted = 63;
  using State = std::tuple<uint64_t, int, int>;  // the address, the loads so far, and those under way
  std::vector<State> open;
  for (const auto& [address, instruction] : listing) {
    if (instruction.is("s_barrier")) open.emplace_back(instruction.next.at(0), 0, 0);
  }
  std::set<State> seen;
  std::pair<int, int> most;
  while (!open.empty()) {
    auto [address, loads, under_way] = open.back();
    open.pop_back();
    const MachineInstruction& instruction = listing.at(address);
    if (instruction.multiplies()) most = std::max(most, {loads, under_way});
    if (instruction.multiplies() || instruction.is("s_barrier")) continue;
    if (instruction.loads() && loads < kMostCounted) {
      ++loads;
      ++under_way;
    }
    under_way = std::min(under_way, instruction.loads_left().value_or(under_way));
    for (const uint64_t next : instruction.next) {
      if (seen.emplace(next, loads, under_way).second) open.emplace_back(next, loads, under_way);
    }
  }
  return most.second < most.first;
}

}  // namespace

// The metadata is a MessagePack map, in which a key's text is followed directly by its value.
uint64_t number_of(std::string_view code, const std::string& key) {
  constexpr uint8_t kOneByteFollows = 0xcc;
  const size_t found = code.find(key);
  if (found == std::string_view::npos) throw InternalError() << "the code object has no " << key;
  const std::string_view value = code.substr(found + key.size());
  const uint8_t tag = value[0];
  if (tag < kOneByteFollows) return tag;
  uint64_t number = 0;
  for (const uint8_t byte : value.substr(1, 1 << (tag - kOneByteFollows))) number = number << 8 | byte;
  return number;
}

std::vector<std::string> flaws(const KernelSource& source, const std::string& code,
                               const Architecture& architecture) {
  std::vector<std::string> found;
  const auto limit = [&](const std::string& key, uint64_t most) {
    const uint64_t number = number_of(code, key);
    if (number > most) found.push_back(cat(key, " is ", number));
  };
  limit(".vgpr_spill_count", 0);
  limit(".group_segment_fixed_size", architecture.shared_bytes);

  const Listing listing = disassemble(code, architecture);
  const auto has = [&](const auto& test) {
    return std::ranges::any_of(listing, [&](const auto& entry) { return test(entry.second); });
  };
  // Arrays and scalar registers count here if they go to memory; the latter usually fit in a vector register.
  // hipRTC 6.3 can leave a slot for arguments that it then loads again instead, which no instruction touches.
  if (has([](const auto& one) {
        return one.is("scratch_") || one.is("buffer_load") || one.is("buffer_store");
      }))
    limit(".private_segment_fixed_size", 0);
  // gfx8 has no other kind.
  if (!architecture.name.starts_with("gfx8") && has([](const auto& one) { return one.is("flat_"); }))
    found.emplace_back("a flat access");
  const auto names = [&](const char* unit) { return source.text.find(unit) != std::string::npos; };
  if ((names("Mfma") || names("Wmma")) && !has([](const auto& one) { return one.multiplies(); }))
    found.emplace_back("no matrix instruction");
  if (waits_before_multiplying(listing)) found.emplace_back("a wait for loads before the products");
  return found;
}

}  // namespace dg::gpu
