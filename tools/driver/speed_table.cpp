#include "speed_table.hpp"

#include <absl/strings/str_format.h>

#include <array>
#include <ostream>

#include "ir/text.hpp"
#include "targets/gpu/device/device.hpp"
#include "timing.hpp"
#include "verify/cases/families.hpp"

namespace dg::driver {
namespace {

constexpr int kTimedRuns = 7;

enum class Limit : uint8_t { kMemory, kHalfMatrices, kOther };

// Its input %x has `side` rows, and `aspect` times as many columns.
struct Operation {
  const char* name;
  DType dtype;
  int64_t aspect;
  const char* body;
  Limit limit;
  const char* unit;
  double (*billions)(double side, double elements);  // of the unit, in one run
};

template <int Bytes>
double gigabytes(double /*side*/, double elements) {
  return elements * Bytes / 1e9;
}

double operations_of_product(double side, double elements) { return 2 * side * elements / 1e9; }

constexpr std::array kOperations = {
    Operation{"Pointwise", DType::kF32, 4, "%out_y = neg(%x)", Limit::kMemory, "GB/s", gigabytes<8>},
    Operation{"Sums of rows", DType::kF32, 4, "%out_y = reduce[axes={1}](%x)", Limit::kMemory, "GB/s",
              gigabytes<4>},
    Operation{"Running sums", DType::kF32, 4, "%out_y = cumulate[axis=1](%x)", Limit::kMemory, "GB/s",
              gigabytes<8>},
    Operation{"Matrix product", DType::kF16, 1, "%out_y = matmul(%x, %x)", Limit::kHalfMatrices, "GFLOP/s",
              operations_of_product},
    Operation{"Matrix product", DType::kF32, 1, "%out_y = matmul(%x, %x)", Limit::kOther, "GFLOP/s",
              operations_of_product},
};

double median_of(const std::function<double()>& time_one) {
  time_one();
  std::vector<double> times(kTimedRuns);
  std::ranges::generate(times, time_one);
  return Times(std::move(times)).median();
}

double milliseconds_of(const Target& target, const CompileOptions& options, const Operation& operation,
                       const Tensor& x) {
  const std::string signature = cat("(%x: ", x.dtype(), '[', join(x.extents()), "])");
  const std::unique_ptr<Context> context =
      target.compile(parse_module(cases::graph(signature, operation.body)), options)->make_context();
  const std::vector<Tensor> inputs = {target.to_target(x)};
  return median_of([&] {
    const Stopwatch watch;
    context->run(inputs, {.results = Memory::kDevice});
    return watch.milliseconds();
  });
}

// What the device can do in the operation's unit, and how that is known.
std::string ceiling_of(gpu::Device& device, Limit limit, size_t bytes) {
  const gpu::Architecture& architecture = device.compiler()->architecture();
  if (limit == Limit::kHalfMatrices && architecture.matrix_unit != gpu::MatrixUnit::kNone) {
    const double rate = 2 * architecture.matrix_rate * device.info().compute_units *
                        architecture.compute_unit.cycles_per_microsecond / 1e3;
    return absl::StrFormat("%.0f, nominal", rate);
  }
  if (limit != Limit::kMemory) return "";
  const gpu::Allocation from = device.allocate(bytes), to = device.allocate(bytes);
  const std::unique_ptr<gpu::Queue> queue = device.make_queue();
  queue->fill(from.span, 1);
  const double milliseconds =
      median_of([&] { return queue->time([&] { queue->copy(to.span, from.span); }); });
  return absl::StrFormat("%.1f, its own copy", 2 * static_cast<double>(bytes) / milliseconds / 1e6);
}

}  // namespace

void write_speed_table(const ChosenTarget& chosen, const CompileOptions& options, std::ostream& out) {
  constexpr int64_t kSmallestSide = 64, kLargestSide = 4096;
  constexpr double kLongMilliseconds = 5;  // a slow target stops at the size that takes this long
  out << "\n| Timed | Input | ms | Rate | The device's |\n|---|---|--:|--:|---|\n";
  for (const Operation& operation : kOperations) {
    for (int64_t side = kSmallestSide;; side *= 4) {
      const Tensor x(operation.dtype, {side, side * operation.aspect});
      cases::uniform(-1, 1)(x, 1);
      const double milliseconds = milliseconds_of(*chosen.target, options, operation, x);
      if (side < kLargestSide && milliseconds < kLongMilliseconds) continue;
      const double work = operation.billions(static_cast<double>(side), static_cast<double>(x.count()));
      out << absl::StrFormat("| %s | %s | %.3f | %.3f %s | %s |\n", operation.name,
                             cat(x.dtype(), '[', join(x.extents()), ']'), milliseconds,
                             work * 1e3 / milliseconds, operation.unit,
                             chosen.device ? ceiling_of(*chosen.device, operation.limit, x.bytes()) : "")
          << std::flush;
      break;
    }
  }
}

}  // namespace dg::driver
