#include "targets/gpu/device/kernel_cache.hpp"

#include <algorithm>

#include "base/hash.hpp"
#include "base/log.hpp"
#include "base/parallel.hpp"
#include "base/progress.hpp"
#include "base/stop.hpp"
#include "base/switches.hpp"
#include "base/text.hpp"
#include "targets/gpu/device/headers.hpp"

namespace dg::gpu {
namespace {

size_t compile_threads() {
  const int64_t chosen = switch_number("GPU_COMPILE_PARALLEL");
  return chosen > 0 ? chosen : available_cores();
}

std::optional<std::string> find_code(const std::string& key,
                                     const std::map<std::string, std::string>* saved) {
  if (saved != nullptr && saved->contains(key)) return saved->at(key);
  return read_cached(key);
}

}  // namespace

std::string kernel_key(const Compiler& compiler, const KernelSource& source) {
  check_stop();
  return "kernel-" + digest(cat(compiler.identity(), '\n', included_headers_digest(source.text), '\n',
                                source.name, '\n', source.text));
}

std::vector<std::string> compile_kernels(const Compiler& compiler, std::span<const KernelSource> sources,
                                         const std::map<std::string, std::string>* saved) {
  std::vector<std::string> keys;
  std::map<std::string, std::string> code;
  std::vector<size_t> missing;
  for (const KernelSource& source : sources) {
    const std::string& key = keys.emplace_back(kernel_key(compiler, source));
    if (code.contains(key)) continue;
    if (switch_on("GPU_DUMP_SRC")) trace(cat("// ", source.name, '\n', source.text));
    std::optional<std::string> found = find_code(key, saved);
    if (!found) missing.push_back(keys.size() - 1);
    code[key] = std::move(found).value_or("");
  }

  Progress progress("Compiling kernels", missing.size(), compile_threads());
  run_in_parallel(missing.size(), compile_threads(), [&](size_t job) {
    const std::string& key = keys[missing[job]];
    code.at(key) = compiler.compile(sources[missing[job]]);
    write_cached(key, code.at(key));
    progress.advance();
  });

  std::vector<std::string> objects;
  for (const std::string& key : keys) objects.push_back(code.at(key));
  return objects;
}

}  // namespace dg::gpu
