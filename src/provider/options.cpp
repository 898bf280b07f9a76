#include "provider/options.hpp"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include <cstdint>
#include <map>

#include "engine/recipe.hpp"

namespace dg::provider {
namespace {

bool flag_from(const std::string& text) {
  bool flag = false;
  if (!absl::SimpleAtob(text, &flag)) throw InputError() << "it must be 0 or 1, not '" << text << "'";
  return flag;
}

uint64_t number_from(const std::string& text, uint64_t most = UINT64_MAX) {
  uint64_t number = 0;
  if (!absl::SimpleAtoi(text, &number) || number > most)
    throw InputError() << "it must be a number from 0 to " << most << ", not '" << text << "'";
  return number;
}

std::optional<DType> half_from(const std::string& text) {
  if (text == "fp16") return DType::kF16;
  if (text == "bf16") return DType::kBF16;
  if (text != "fp32") throw InputError() << "it must be fp32, fp16 or bf16, not '" << text << "'";
  return std::nullopt;
}

using Text = const std::string&;
using Setter = void (*)(Options&, Text);

const std::map<std::string, Setter>& setters() {
  static const std::map<std::string, Setter> all = {
      {"target", [](Options& to, Text text) { to.target = text; }},
      {"precision", [](Options& to, Text text) { to.half = half_from(text); }},
      {"keep_fp32",
       [](Options& to, Text text) { to.keep_fp32 = absl::StrSplit(text, ',', absl::SkipEmpty()); }},
      {"use_tf32", [](Options& to, Text text) { to.compile.tf32 = flag_from(text); }},
      {"exhaustive_tune", [](Options& to, Text text) { to.compile.exhaustive_tune = flag_from(text); }},
      {"threads",
       [](Options& to, Text text) {
         to.compile.threads = static_cast<int>(number_from(text, CompileOptions::kMostThreads));
       }},
      {"user_compute_stream",
       [](Options& to, Text text) { to.stream = reinterpret_cast<void*>(number_from(text)); }},
      // Callers of the CUDA provider give the first along with a stream. onnxruntime acts on the second.
      {"has_user_compute_stream", [](Options& /*to*/, Text text) { flag_from(text); }},
      {"device_id", [](Options& /*to*/, Text text) { number_from(text); }},
  };
  return all;
}

[[noreturn]] void refuse_option(const std::string& name) {
  std::vector<std::string> names;
  for (const auto& [known, setter] : setters()) names.push_back(known);
  const std::string nearest = nearest_word(name, names);
  throw InputError() << kName << " has no option '" << name << "'"
                     << (nearest.empty() ? "." : cat("; did you mean '", nearest, "'?")) << " It has "
                     << join(names);
}

}  // namespace

Options read_options(const Config& config) {
  const std::string prefix = cat("ep.", absl::AsciiStrToLower(kName), '.');
  Options options;
  for (const auto& [key, text] : config) {
    if (!key.starts_with(prefix)) continue;
    const std::string name = key.substr(prefix.size());
    if (name.starts_with("DYNAGRAPH_")) {
      set_switch(options.compile.switches, name, text);
      continue;
    }
    if (!setters().contains(name)) refuse_option(name);
    try {
      setters().at(name)(options, text);
    } catch (Error& error) {
      error.prepend(cat("the option '", name, "' of ", kName));
      throw;
    }
  }
  return options;
}

}  // namespace dg::provider
