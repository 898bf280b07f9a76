#include "base/progress.hpp"

#include <unistd.h>

#include <atomic>
#include <cmath>
#include <cstdio>
#include <utility>

#include "base/log.hpp"
#include "base/text.hpp"

namespace dg {
namespace {

std::atomic<size_t> progress_columns = 0;  // on the terminal now

// Spaces erase on any terminal, even one that knows no escape sequence.
void replace_progress(const std::string& line) {
  const size_t before = progress_columns.exchange(line.size());
  if (before + line.size() == 0) return;
  std::fputs(cat('\r', std::string(before, ' '), '\r', line).c_str(), stderr);
}

}  // namespace

Progress::Progress(std::string activity, size_t jobs, size_t workers)
    : activity_(std::move(activity)),
      jobs_(jobs),
      workers_(workers),
      is_shown_(jobs > 1 && isatty(STDERR_FILENO) != 0 && log_enabled(LogLevel::kWarn)) {
  show();
}

Progress::~Progress() {
  if (is_shown_) erase_progress();
}

void Progress::advance() {
  const std::scoped_lock lock(mutex_);
  ++done_;
  show();
}

void Progress::show() const {
  if (!is_shown_) return;
  const auto elapsed = std::chrono::steady_clock::now() - start_;
  replace_progress(cat(activity_, ": ", progress_text(done_, jobs_, workers_, elapsed)));
}

std::string progress_text(size_t done, size_t jobs, size_t workers, std::chrono::duration<double> elapsed) {
  std::string text = cat(done, " of ", jobs);
  if (done == 0 || done < workers || done >= jobs) return text;
  const auto left = static_cast<int64_t>(
      std::ceil(elapsed.count() * static_cast<double>(jobs - done) / static_cast<double>(done)));
  return cat(text, ", about ", left >= 60 ? cat(left / 60, " min ") : "", left % 60, " s left");
}

void erase_progress() { replace_progress(""); }

}  // namespace dg
