#include "targets/gpu/device/kernel_cache.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>

#include "base/error.hpp"
#include "base/file.hpp"
#include "base/switches.hpp"
#include "targets/gpu/device/headers.hpp"

namespace dg::gpu {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;

class CountingCompiler final : public Compiler {
 public:
  const Architecture& architecture() const override { return architecture_; }
  std::string version() const override { return release; }
  std::string identity() const override { return release; }
  std::string compile(const KernelSource& source) const override {
    ++compiled;
    if (source.text == "broken") throw DeviceError() << "it is broken";
    return release + source.text;
  }

  std::string release = "1:";
  mutable std::atomic<int> compiled = 0;

 private:
  Architecture architecture_;
};

class KernelCache : public testing::Test {
 protected:
  ~KernelCache() override { fs::remove_all(root); }

  std::vector<fs::path> entries() const {
    std::vector<fs::path> files;
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(root)) {
      if (entry.is_regular_file()) files.push_back(entry);
    }
    return files;
  }

  std::vector<std::string> compile(const std::vector<std::string>& texts,
                                   const std::map<std::string, std::string>* saved = nullptr) const {
    std::vector<KernelSource> sources;
    for (const std::string& text : texts) sources.push_back({"kernel", text});
    return compile_kernels(compiler, sources, saved);
  }

  fs::path root = fs::path(testing::TempDir()) / cat("dynagraph cache ", getpid());
  ScopedSwitch folder{"CACHE_DIR", root};
  CountingCompiler compiler;
};

TEST_F(KernelCache, CompilesASourceOnceForEachCompiler) {
  EXPECT_THAT(compile({"a", "b", "a"}), ElementsAre("1:a", "1:b", "1:a"));
  EXPECT_THAT(compile({"c", "b"}), ElementsAre("1:c", "1:b"));
  EXPECT_EQ(compiler.compiled, 3);
  compiler.release = "2:";
  EXPECT_THAT(compile({"a"}), ElementsAre("2:a"));
}

TEST_F(KernelCache, PrefersSavedCodeAndDoesNotCacheIt) {
  const std::map<std::string, std::string> saved = {{kernel_key(compiler, {"kernel", "a"}), "saved"}};
  EXPECT_THAT(compile({"a", "b"}, &saved), ElementsAre("saved", "1:b"));
  EXPECT_THAT(compile({"a"}), ElementsAre("1:a"));
}

TEST_F(KernelCache, AFailureIsThrownEachTime) {
  EXPECT_THROW(compile({"a", "broken"}), DeviceError);
  EXPECT_THROW(compile({"broken"}), DeviceError);
}

TEST_F(KernelCache, TheKeyCoversTheHeadersThatASourceReaches) {
  const auto names = [](const std::string& header) {
    std::set<std::string> found;
    for (const Header& reached : included_headers("#include \"" + header + "\"\n"))
      found.insert(reached.name);
    return found;
  };
  EXPECT_TRUE(names("kernels/block.hpp").contains("rocprim/block.hpp"));
  EXPECT_TRUE(names("kernels/platform.hpp").contains("kernels/platform/basics.hpp"));
  EXPECT_FALSE(names("kernels/platform.hpp").contains("kernels/block.hpp"));
}

TEST_F(KernelCache, ADamagedEntryIsAMissAndIsReplaced) {
  compile({"a"});
  const fs::path entry = entries().at(0);
  const std::string whole = read_file(entry);
  compile({"b"});
  const fs::path other = entries().at(entries()[0] == entry ? 1 : 0);
  const std::string shorter = whole.substr(0, whole.size() - 1);
  for (const std::string& damaged :
       {std::string(), shorter, shorter + "x", whole.substr(0, 32), read_file(other)}) {
    write_file(entry, damaged);
    EXPECT_THAT(compile({"a"}), ElementsAre("1:a"));
    EXPECT_EQ(read_file(entry), whole);
  }
}

TEST_F(KernelCache, WorksWhereNothingCanBeWritten) {
  compile({"a"});
  const fs::path entry = entries().at(0);
  fs::remove(entry);
  fs::create_directory(entry);
  EXPECT_THAT(compile({"a"}), ElementsAre("1:a"));

  write_file(root / "file", "");
  const ScopedSwitch below_a_file("CACHE_DIR", root / "file" / "cache");
  EXPECT_THAT(compile({"a"}), ElementsAre("1:a"));
}

TEST_F(KernelCache, AFullDiskLeavesNoPartOfAnEntry) {
  const auto on_a_full_disk = [&] {
    const rlimit little{100, 100};
    std::signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &little);
    _exit(compile({std::string(100000, 'a')}).at(0).size() == 100002 ? 0 : 1);
  };
  EXPECT_EXIT(on_a_full_disk(), testing::ExitedWithCode(0), "");
  EXPECT_THAT(entries(), testing::IsEmpty());
}

TEST_F(KernelCache, IsPrivateAndIsNotUsedOnceOthersCanWriteToIt) {
  write_cached("key", "contents");
  const fs::path own = fs::directory_iterator(root)->path();
  EXPECT_EQ(fs::status(own).permissions(), fs::perms::owner_all);
  EXPECT_EQ(read_cached("key"), "contents");
  fs::permissions(own, fs::perms::all);
  EXPECT_EQ(read_cached("key"), std::nullopt);
}

TEST_F(KernelCache, StaysWithinItsLimitAndKeepsWhatIsUsed) {
  const ScopedSwitch limit("CACHE_LIMIT_MB", "1");
  const std::string contents(8000, 'x');
  write_cached("used", contents);
  for (int i = 0; i < 400; ++i) {
    write_cached(cat(i), contents);
    ASSERT_TRUE(read_cached("used")) << i;
  }
  uintmax_t bytes = 0;
  for (const fs::path& entry : entries()) bytes += fs::file_size(entry);
  EXPECT_THAT(bytes, testing::AllOf(testing::Gt(1 << 19), testing::Le(1 << 20)));
}

TEST_F(KernelCache, ProcessesThatShareItSeeOnlyWholeEntries) {
  const auto write_and_read = [](char own) {
    for (int round = 0; round < 100; ++round) {
      write_cached("shared", std::string(50000, own));
      const std::optional<std::string> found = read_cached("shared");
      if (!found || *found != std::string(50000, found->front())) return 1;
    }
    return 0;
  };
  std::vector<pid_t> children;
  for (const char own : {'a', 'b', 'c'}) {
    if (children.emplace_back(fork()) == 0) _exit(write_and_read(own));
  }
  for (const pid_t child : children) {
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
  }
}

}  // namespace
}  // namespace dg::gpu
