#pragma once

#include <cstdint>
#include <string>

namespace dg {

enum class LogLevel : uint8_t { kNone, kError, kWarn, kInfo, kDebug, kTrace };

// Throws InputError unless the LOG_LEVEL switch is a level's name or number, or is unset.
void check_log_level();
// Follows that switch. It takes a bad one for the default, since destructors log too.
bool log_enabled(LogLevel level);
// Writes one line to stderr if the level is enabled.
void log(LogLevel level, const std::string& message);
// Writes one line to stderr, whole, for output that its own switch has asked for.
void trace(const std::string& line);

}  // namespace dg
