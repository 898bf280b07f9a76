#include "base/progress.hpp"

#include <gtest/gtest.h>

namespace dg {
namespace {

TEST(Progress, EstimatesTheTimeLeftOnceEachWorkerHasHadAJob) {
  using std::chrono::seconds;
  EXPECT_EQ(progress_text(0, 100, 1, seconds(0)), "0 of 100");
  EXPECT_EQ(progress_text(3, 100, 4, seconds(4)), "3 of 100");
  EXPECT_EQ(progress_text(4, 100, 4, seconds(4)), "4 of 100, about 1 min 36 s left");
  EXPECT_EQ(progress_text(90, 100, 4, seconds(45)), "90 of 100, about 5 s left");
  EXPECT_EQ(progress_text(100, 100, 4, seconds(50)), "100 of 100");
}

}  // namespace
}  // namespace dg
