#include "base/process.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "base/error.hpp"
#include "base/file.hpp"

namespace dg {
namespace {

std::string read_to_end(int descriptor) {
  std::string text;
  std::array<char, 4096> block{};
  while (const ssize_t count = read(descriptor, block.data(), block.size())) {
    if (count > 0) text.append(block.data(), count);
    if (count < 0 && errno != EINTR) break;
  }
  return text;
}

}  // namespace

TemporaryFolder::TemporaryFolder() {
  const char* chosen = std::getenv("TMPDIR");
  std::string pattern = cat(chosen != nullptr && *chosen == '/' ? chosen : "/tmp", "/dynagraph-XXXXXX");
  if (mkdtemp(pattern.data()) == nullptr) {
    throw InputError() << "cannot make the temporary folder '" << pattern << "': " << std::strerror(errno);
  }
  path_ = pattern;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string TemporaryFolder::add(const std::string& name, std::string_view contents) const {
  const std::filesystem::path file = path_ / name;
  std::error_code reported_by_the_write;
  std::filesystem::create_directories(file.parent_path(), reported_by_the_write);
  write_file(file, contents);
  return file;
}

ProgramResult run_program(const std::vector<std::string>& words) {
  std::vector<char*> arguments;
  for (const std::string& word : words) arguments.push_back(const_cast<char*>(word.c_str()));
  arguments.push_back(nullptr);

  std::array<int, 2> pipe_ends{};
  if (pipe2(pipe_ends.data(), O_CLOEXEC) != 0) return {.output = std::strerror(errno)};
  const auto [reading, writing] = pipe_ends;
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO})
    posix_spawn_file_actions_adddup2(&actions, writing, stream);
  pid_t child = 0;
  const int problem = posix_spawnp(&child, arguments[0], &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  close(writing);
  std::string output = read_to_end(reading);
  close(reading);
  if (problem != 0) return {.output = std::strerror(problem)};

  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
  return {status == 0, WIFSIGNALED(status) ? WTERMSIG(status) : 0, std::move(output)};
}

}  // namespace dg
