#include "targets/gpu/devices/sim/sim_kernel.hpp"

#include <dlfcn.h>
#include <link.h>

#include <cstring>
#include <vector>

#include "base/error.hpp"
#include "base/process.hpp"
#include "targets/gpu/device/checks.hpp"
#include "targets/gpu/devices/sim/sim_memory.hpp"

namespace dg::gpu::sim {
namespace {

constexpr size_t kMostStaticSharedOnNvidia = 48 * 1024;

std::shared_ptr<void> open_library(const std::string& code, const std::string& name) {
  const TemporaryFolder folder;
  void* library = dlopen(folder.add("kernel.so", code).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr)
    throw DeviceError() << "the simulator cannot load kernel " << name << ": " << dlerror();
  return {library, dlclose};
}

template <class T>
T read_at(const std::string& code, size_t offset) {
  T value{};
  code.copy(reinterpret_cast<char*>(&value), sizeof value, std::min(offset, code.size()));
  return value;
}

// A kernel's only variables without an initial value are its shared ones.
std::span<std::byte> find_bss(const std::string& code, void* library) {
  const link_map* loaded = nullptr;
  dlinfo(library, RTLD_DI_LINKMAP, static_cast<void*>(&loaded));
  const auto file = read_at<Elf64_Ehdr>(code, 0);
  const auto section = [&](size_t number) {
    return read_at<Elf64_Shdr>(code, file.e_shoff + number * file.e_shentsize);
  };
  for (size_t number = 0; number < file.e_shnum; ++number) {
    const Elf64_Shdr header = section(number);
    if (read_at<std::array<char, 5>>(code, section(file.e_shstrndx).sh_offset + header.sh_name) ==
        std::to_array(".bss")) {
      return {reinterpret_cast<std::byte*>(loaded->l_addr + header.sh_addr), header.sh_size};
    }
  }
  return {};
}

// Followed by a zone that shows whether a kernel wrote past the end.
class DynamicShared {
 public:
  explicit DynamicShared(size_t bytes) : bytes_(bytes), storage_(bytes + kGuardBytes, kGuard) {}

  std::span<std::byte> usable() { return {storage_.data(), bytes_}; }
  bool overrun() const {
    return std::count(storage_.end() - kGuardBytes, storage_.end(), kGuard) != kGuardBytes;
  }

 private:
  static constexpr int kGuardBytes = 1024;
  static constexpr std::byte kGuard{0xfd};

  size_t bytes_;
  std::vector<std::byte> storage_;
};

}  // namespace

SimKernel::SimKernel(const std::string& code, std::string name, Architecture architecture)
    : name_(std::move(name)),
      architecture_(std::move(architecture)),
      library_(open_library(code, name_)),
      entry_(static_cast<const dgk::platform::Entry*>(dlsym(library_.get(), ("dg_entry_" + name_).c_str()))),
      static_shared_(find_bss(code, library_.get())) {
  if (entry_ == nullptr) throw DeviceError() << "the code object has no kernel " << name_;
  if (architecture_.vendor == Vendor::kNvidia && static_shared_.size() > kMostStaticSharedOnNvidia) {
    throw DeviceError() << "kernel " << name_ << " has " << static_shared_.size()
                        << " bytes of static shared memory, but CUDA allows " << kMostStaticSharedOnNvidia;
  }
}

void SimKernel::check_launch(const Grid& grid, size_t word_count) const {
  Grid with_static = grid;
  with_static.shared_bytes += static_shared_.size();
  check_grid(name_, with_static, architecture_);
  if (grid.threads != entry_->threads || word_count != entry_->word_count) {
    throw DeviceError() << "kernel " << name_ << " is declared with " << entry_->threads << " threads and "
                        << entry_->word_count << " words, but launched with " << grid.threads << " and "
                        << word_count;
  }
  if (entry_->flat && with_static.shared_bytes != 0) {
    throw DeviceError() << "kernel " << name_ << " is declared flat, but has shared memory";
  }
}

void SimKernel::run(const Grid& grid, std::span<const uint64_t> words, Shuffler& shuffler) const {
  const std::scoped_lock lock(running_);
  DynamicShared dynamic(grid.shared_bytes);
  dgk::platform::Machine& machine = *entry_->machine;
  machine.threads = grid.threads;
  machine.words = words.data();
  machine.dynamic_shared =
      grid.shared_bytes == 0 ? nullptr : reinterpret_cast<unsigned char*>(dynamic.usable().data());
  std::ranges::copy(grid.blocks, machine.blocks);

  const uint64_t width = grid.blocks[0];
  const uint64_t plane = width * grid.blocks[1];
  shuffler.in_any_order(plane * grid.blocks[2], [&](uint64_t block) {
    machine.block[0] = block % width;
    machine.block[1] = block % plane / width;
    machine.block[2] = block / plane;
    poison(static_shared_);
    poison(dynamic.usable());
    if (const std::optional<std::string> failure = run_block(*entry_, architecture_.wave_size, shuffler)) {
      throw DeviceError() << "kernel " << name_ << ", block (" << join(machine.block) << "): " << *failure;
    }
  });
  if (dynamic.overrun()) {
    throw DeviceError() << "kernel " << name_ << " wrote past its " << grid.shared_bytes
                        << " bytes of dynamic shared memory";
  }
}

}  // namespace dg::gpu::sim
