#pragma once

#include <cstdint>
#include <string>

namespace dg {

enum class LogLevel : uint8_t { kNone, kError, kWarn, kInfo, kDebug, kTrace };

// Follows the LOG_LEVEL switch, which takes a level's name or number.
bool log_enabled(LogLevel level);
// Writes one line to stderr if the level is enabled.
void log(LogLevel level, const std::string& message);
// Writes one line to stderr, whole, for output that its own switch has asked for.
void trace(const std::string& line);

}  // namespace dg
