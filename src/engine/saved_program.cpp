#include "engine/saved_program.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <map>

#include "base/error.hpp"
#include "base/hash.hpp"
#include "base/log.hpp"
#include "base/switches.hpp"
#include "engine/trim.hpp"
#include "engine/version.hpp"

namespace dg {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view kMagic = "DYNAGRPH";
constexpr int64_t kFormat = 3;
// Earlier releases can open a program that is not quantised. They must refuse one that is, not ignore that.
constexpr int64_t kUnquantizedFormat = 2;
constexpr size_t kDigestSize = 32;

std::string encoded(int64_t number) { return {reinterpret_cast<const char*>(&number), sizeof(number)}; }

std::string_view take(std::string_view& bytes, uint64_t count) {
  if (count > bytes.size()) throw InputError() << "the saved program is damaged: it ends too soon";
  const std::string_view front = bytes.substr(0, count);
  bytes.remove_prefix(count);
  return front;
}

int64_t take_number(std::string_view& bytes) {
  int64_t number = 0;
  std::memcpy(&number, take(bytes, sizeof(number)).data(), sizeof(number));
  return number;
}

class Writer {
 public:
  explicit Writer(int64_t format) : bytes_(cat(kMagic, encoded(format), std::string(kDigestSize, ' '))) {}

  void add(std::string_view name, std::string_view contents) {
    for (const std::string_view part : {name, contents})
      bytes_.append(encoded(std::ssize(part))).append(part);
  }

  std::string finish() && {
    bytes_.replace(kHeaderSize - kDigestSize, kDigestSize,
                   digest(std::string_view(bytes_).substr(kHeaderSize)));
    return std::move(bytes_);
  }

 private:
  static constexpr size_t kHeaderSize = kMagic.size() + sizeof(kFormat) + kDigestSize;
  std::string bytes_;
};

// Entries that this release does not know are never asked for, so only one that changes results needs a new
// format.
class Entries {
 public:
  using Named = std::map<std::string, std::string_view>;

  explicit Entries(std::string_view bytes) {
    if (!is_saved_program(bytes)) throw InputError() << "this is not a program saved by dynagraph";
    take(bytes, kMagic.size());
    const int64_t format = take_number(bytes);
    if (format < 1 || format > kFormat) {
      throw InputError() << "the saved program has format " << format << ", but dynagraph " << version()
                         << " reads only up to format " << kFormat
                         << "; it is damaged or needs a later release";
    }
    if (const std::string_view expected = take(bytes, kDigestSize); expected != digest(bytes)) {
      throw InputError() << "the saved program is damaged: its checksum is wrong";
    }
    while (!bytes.empty()) {
      const std::string name(take(bytes, take_number(bytes)));
      entries_[name] = take(bytes, take_number(bytes));
    }
    // The checksum does not cover the format.
    if (format > kUnquantizedFormat && !has("int8") && !has("fp8"))
      throw InputError() << "the saved program is damaged: it has format " << format
                         << " but no quantisation";
  }

  bool has(const std::string& name) const { return entries_.contains(name); }

  std::string_view operator[](const std::string& name) const {
    if (!has(name)) throw InputError() << "the saved program is damaged: it has no '" << name << "'";
    return entries_.at(name);
  }

  // Those named FOLDER/NAME, by NAME.
  Named in(const std::string& folder) const {
    Named found;
    for (const auto& [name, contents] : entries_) {
      if (name.starts_with(folder + '/')) found[name.substr(folder.size() + 1)] = contents;
    }
    return found;
  }

 private:
  Named entries_;
};

void write_ranges(Writer& out, const std::string& name, const std::vector<onnx::SizeRange>& ranges) {
  std::string ends;
  std::string typical;
  for (const onnx::SizeRange& range : ranges) {
    ends += encoded(range.min) + encoded(range.max);
    typical += encoded(range.typical);
  }
  out.add(name, ends);
  if (std::ranges::any_of(ranges, [](const auto& range) { return range.typical > 0; }))
    out.add("typical/" + name, typical);
}

std::vector<onnx::SizeRange> read_ranges(const Entries& entries, const std::string& name, size_t fewest) {
  std::vector<onnx::SizeRange> ranges;
  for (std::string_view ends = entries[name]; !ends.empty() || ranges.size() < fewest;)
    ranges.push_back({take_number(ends), take_number(ends)});
  if (entries.has("typical/" + name)) {
    std::string_view typical = entries["typical/" + name];
    for (onnx::SizeRange& range : ranges) range.typical = take_number(typical);
  }
  return ranges;
}

// Traces and folders belong to the process that set them.
bool is_saved(const SwitchInfo& info) { return info.changes_code || info.name.starts_with("MAX_"); }

void write_switches(Writer& out, const std::string& folder, const Switches& switches) {
  for (const SwitchInfo& info : all_switches()) {
    const auto found = switches.find(info.name);
    if (is_saved(info) && found != switches.end()) out.add(cat(folder, '/', info.name), found->second);
  }
}

Switches read_switches(const Entries& entries, const std::string& folder) {
  Switches switches;
  for (const SwitchInfo& info : all_switches()) {
    const std::string name = cat(folder, '/', info.name);
    if (is_saved(info) && entries.has(name)) add_switch(switches, info.name, std::string(entries[name]));
  }
  return switches;
}

void write_quantization(Writer& out, const Quantization& quantization) {
  out.add(quantization.name(), "");
  if (quantization.convolutions) out.add("quantized/convolution", "");
  if (quantization.matrix_products) out.add("quantized/dot", "");
  for (const auto& [key, range] : quantization.ranges)
    out.add("range/" + key, encoded(std::bit_cast<int64_t>(range)));
}

std::optional<Quantization> read_quantization(const Entries& entries) {
  if (!entries.has("int8") && !entries.has("fp8")) return std::nullopt;
  Quantization quantization = {
      .format = entries.has("int8") ? Quantization::Format::kInt8 : Quantization::Format::kFp8,
      .convolutions = entries.has("quantized/convolution"),
      .matrix_products = entries.has("quantized/dot")};
  for (auto [key, bytes] : entries.in("range")) {
    const auto range = std::bit_cast<ValueRange>(take_number(bytes));
    if (!std::isfinite(range.low) || !std::isfinite(range.high) || range.low > 0 || range.high < 0)
      throw InputError() << "the saved program is damaged: the range of '" << key << "' is invalid";
    quantization.ranges[key] = range;
  }
  return quantization;
}

void write_recipe(Writer& out, const Recipe& recipe) {
  out.add("model", onnx::serialize(*recipe.model));
  write_ranges(out, "default_size", {recipe.import.default_size});
  for (const auto& [name, ranges] : recipe.import.input_sizes)
    write_ranges(out, "input_sizes/" + name, ranges);
  for (const auto& [name, range] : recipe.import.named_sizes)
    write_ranges(out, "named_size/" + name, {range});
  write_switches(out, "import_switch", recipe.switches);
  write_switches(out, "switch", recipe.compile.switches);
  if (!recipe.compile.fast_math) out.add("disable_fast_math", "");
  for (size_t i = 0; i < recipe.cut.size(); ++i) out.add(cat("cut/", i), recipe.cut[i]);
  if (recipe.passes.half) out.add(*recipe.passes.half == DType::kF16 ? "fp16" : "bf16", "");
  for (const std::string& pattern : recipe.passes.keep_fp32) out.add("keep_fp32/" + pattern, "");
  if (recipe.quantization) write_quantization(out, *recipe.quantization);
  if (recipe.compile.tf32) out.add("tf32", "");
  if (recipe.compile.exhaustive_tune) out.add("exhaustive_tune", "");
  out.add("threads", encoded(recipe.compile.threads));
  if (recipe.results == Memory::kDevice) out.add("results_on_device", "");
}

Recipe read_recipe(const Entries& entries) {
  const auto number = [&](const std::string& name, int64_t most) {
    std::string_view bytes = entries[name];
    const int64_t value = take_number(bytes);
    if (value < 0 || value > most)
      throw InputError() << "the saved program is damaged: its '" << name << "' is " << value;
    return value;
  };
  Recipe recipe = {.switches = read_switches(entries, "import_switch")};
  recipe.compile.switches = read_switches(entries, "switch");
  const Switches switches = switches_of(recipe);
  const SwitchScope scope(switches);
  recipe.model = onnx::parse_model(entries["model"], {});
  while (entries.has(cat("cut/", recipe.cut.size())))
    recipe.cut.emplace_back(entries[cat("cut/", recipe.cut.size())]);
  if (entries.has("trim") && number("trim", INT32_MAX) > 0) {
    log(LogLevel::kWarn,
        cat("the program was trimmed by dynagraph ", entries["release"],
            ", which counted its own instructions; that cut is gone, and the whole model runs"));
  }
  recipe.import.default_size = read_ranges(entries, "default_size", 1)[0];
  for (const auto& [name, unused] : entries.in("input_sizes"))
    recipe.import.input_sizes[name] = read_ranges(entries, "input_sizes/" + name, 0);
  for (const auto& [name, unused] : entries.in("named_size"))
    recipe.import.named_sizes.emplace(name, read_ranges(entries, "named_size/" + name, 1)[0]);
  recipe.compile.fast_math = !entries.has("disable_fast_math");
  if (entries.has("fp16")) recipe.passes.half = DType::kF16;
  if (entries.has("bf16")) recipe.passes.half = DType::kBF16;
  for (const auto& [pattern, unused] : entries.in("keep_fp32")) recipe.passes.keep_fp32.push_back(pattern);
  recipe.quantization = read_quantization(entries);
  recipe.compile.tf32 = entries.has("tf32");
  recipe.compile.exhaustive_tune = entries.has("exhaustive_tune");
  recipe.compile.threads = static_cast<int>(number("threads", CompileOptions::kMostThreads));
  if (entries.has("results_on_device")) recipe.results = Memory::kDevice;
  const Entries::Named artifacts = entries.in("artifact");
  recipe.compile.saved = std::make_shared<Artifacts>(artifacts.begin(), artifacts.end());
  check_size_options(recipe);
  return recipe;
}

}  // namespace

bool is_saved_program(std::string_view bytes) { return bytes.starts_with(kMagic); }

std::string save_program(const Program& program) {
  Writer out(program.recipe().quantization ? kFormat : kUnquantizedFormat);
  out.add("release", version());
  write_recipe(out, with_named_cut(program.recipe()));
  if (program.is_compiled()) {
    out.add("target", program.target().name);
    out.add("target_description", program.target().target->description());
    for (const auto& [key, contents] : program.artifacts()) out.add("artifact/" + key, contents);
  }
  return std::move(out).finish();
}

SavedProgram read_saved_program(std::string_view bytes) {
  const Entries entries(bytes);
  SavedProgram saved = {.recipe = read_recipe(entries), .release = std::string(entries["release"])};
  if (entries.has("target")) {
    saved.target = entries["target"];
    saved.target_description = entries["target_description"];
  }
  return saved;
}

ChosenTarget SavedProgram::reopen_target() const {
  try {
    // A GPU's number or architecture belongs to the machine that saved the program.
    return open_target(target.starts_with("gpu") ? "gpu" : target);
  } catch (const DeviceError&) {
    return open_target("auto");
  }
}

void SavedProgram::note_rebuild(const Program& program) const {
  if (target.empty()) return;
  const auto kind = [](const std::string& name) { return name.substr(0, name.find(':')); };
  const auto was_saved = [&](const auto& artifact) { return recipe.compile.saved->contains(artifact.first); };
  if (release == version() && kind(target) == kind(program.target().name) &&
      std::ranges::all_of(program.executable().artifacts(), was_saved)) {
    return;
  }
  log(LogLevel::kWarn, cat("the program was saved by dynagraph ", release, " for ", target_description,
                           " and has been rebuilt by ", version(), " for ",
                           program.target().target->description(), "; save it again to keep this work"));
}

Program load_program(std::string_view bytes, const std::optional<ChosenTarget>& target) {
  const SavedProgram saved = read_saved_program(bytes);
  Program program(saved.recipe);
  if (target || !saved.target.empty()) {
    program.compile(target ? *target : saved.reopen_target());
    saved.note_rebuild(program);
  }
  return program;
}

}  // namespace dg
