#include "base/log.hpp"

#include <array>
#include <cstdio>
#include <string_view>

#include "base/error.hpp"
#include "base/progress.hpp"
#include "base/switches.hpp"

namespace dg {
namespace {

constexpr std::array<std::string_view, 6> kLevelNames = {"none", "error", "warn", "info", "debug", "trace"};

std::optional<LogLevel> chosen_level() {
  const std::string text = switch_text("LOG_LEVEL");
  if (text.empty()) return LogLevel::kWarn;
  for (size_t level = 0; level < kLevelNames.size(); ++level) {
    if (text == kLevelNames[level] || text == std::to_string(level)) return static_cast<LogLevel>(level);
  }
  return std::nullopt;
}

}  // namespace

void check_log_level() {
  if (chosen_level()) return;
  throw InputError() << "the log level '" << switch_text("LOG_LEVEL") << "' is not one of "
                     << join(kLevelNames) << ", or 0 to 5";
}

bool log_enabled(LogLevel level) { return level <= chosen_level().value_or(LogLevel::kWarn); }

void log(LogLevel level, const std::string& message) {
  if (log_enabled(level)) trace(cat("dynagraph ", kLevelNames[static_cast<size_t>(level)], ": ", message));
}

void trace(const std::string& line) {
  erase_progress();
  std::fputs((line + '\n').c_str(), stderr);
}

}  // namespace dg
