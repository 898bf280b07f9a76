#include "targets/gpu/solvers/vendor.hpp"

#include <mutex>

#include "base/error.hpp"
#include "ir/edit.hpp"
#include "targets/gpu/solvers/contraction_writer.hpp"

namespace dg::gpu {
namespace {

// The libraries' handles hold the stream, so threads take turns.
std::mutex& vendor_mutex() {
  static std::mutex mutex;
  return mutex;
}

// The prepared calls of one step, by the values of its symbols.
class PreparedCalls {
 public:
  PreparedCalls(const Site& site, const Stored& weights, PrepareCall prepare, bool tf32, int rank)
      : problem_(site.problem),
        symbols_(used_symbols(site.buffers.fusion)),
        subject_(cat("solver ", site.info.solver, " for ", site.buffers.fusion.place())),
        prepare_(std::move(prepare)),
        tf32_(tf32),
        rank_(rank) {
    problem_.weights = problem_.bias = std::nullopt;
    problem_.by_filter = {{}, weights.at};
  }

  Issue bind(Device& device, const SizeValues& sizes, std::span<const DeviceSpan> spans) {
    if (sizes.evaluate(problem_.sums()) == 0) return [](Queue&) {};
    const auto address = [&](size_t i, const Dim& offset = 0) {
      return reinterpret_cast<void*>(spans[i].address + (sizes.evaluate(offset) * size_of(problem_.dtype)));
    };
    const VendorAddresses addresses = {
        address(0, problem_.x.at.offset),
        address(1, problem_.by_filter->at.offset),
        address(2),
        address(3),
        problem_.bias_source ? address(4) : nullptr,
        problem_.epilogue.residual ? address(spans.size() - 1) : nullptr,
        problem_.attention ? address(4, problem_.attention->v.at.offset) : nullptr};
    return [call = find(device, sizes), addresses, &device](Queue& queue) {
      const std::scoped_lock lock(vendor_mutex());
      device.make_current();
      call(queue.native_stream(), addresses);
      queue.count_library_call();
    };
  }

 private:
  VendorCall find(const Device& device, const SizeValues& sizes) {
    constexpr size_t kMostShapes = 64;
    const std::scoped_lock lock(vendor_mutex());
    const Extents shape = sizes.evaluate(symbols_);
    if (const auto found = calls_.find(shape); found != calls_.end()) return found->second;
    if (calls_.size() == kMostShapes) calls_.clear();
    device.make_current();
    try {
      VendorCall call = prepare_(problem_, sizes, device, tf32_, rank_);
      return calls_[shape] = std::move(call);
    } catch (Error& error) {
      error.prepend(subject_);
      throw;
    }
  }

  Problem problem_;
  std::vector<Dim> symbols_;
  std::string subject_;
  PrepareCall prepare_;
  bool tf32_;
  int rank_;
  std::map<Extents, VendorCall> calls_;
};

BufferId bias_of_result_type(const Site& site) {
  const DType dtype = site.problem.result_dtype();
  if (site.problem.bias_source.dtype() == dtype) return site.bias();
  return site.repack(*site.problem.bias, cat(dtype),
                     [&](const Tensor& bias) { return bias.converted(dtype); });
}

void add_library_step(const Site& site, const PrepareCall& prepare, bool tf32, int rank) {
  const Problem& problem = site.problem;
  const Stored weights = problem.attention ? site.stored(problem.attention->k) : site.weights(false);
  const auto calls = std::make_shared<PreparedCalls>(site, weights, prepare, tf32, rank);
  Step step = {site.info};
  step.reads = {site.buffer_of(problem.x.source), weights.buffer};
  if (problem.attention) step.reads.push_back(site.buffer_of(problem.attention->v.source));
  if (problem.bias_source) step.reads.push_back(bias_of_result_type(site));
  if (problem.epilogue.residual) step.reads.push_back(site.buffer_of(problem.epilogue.residual));
  for (BufferId& buffer : step.reads) buffer = site.at_fixed_address(buffer);
  step.writes = {site.buffers.result, site.plan.add_scratch(DType::kU8, kVendorWorkspaceBytes)};
  LibraryWork work = {std::bind_front(&PreparedCalls::bind, calls), step.reads,
                      used_symbols(site.buffers.fusion)};
  work.buffers.insert(work.buffers.begin() + 2, step.writes.begin(), step.writes.end());
  step.work = std::move(work);
  site.plan.add_step(std::move(step));
}

}  // namespace

std::vector<Candidate> propose_vendor_calls(const Problem& problem, const Machine& machine,
                                            const PrepareCall& prepare) {
  constexpr int kRanks = 6, kUsualRanks = 2;
  // Below this much work the latency decides, where our kernels with their fused epilogue are ahead.
  constexpr double kWorthLoading = 1e9;
  const bool has_bias_type =
      !problem.bias_source || problem.bias || problem.bias_source.dtype() == problem.result_dtype();
  if (!machine.has_nvidia_gpu || !problem.host_driven ||
      (!is_half(problem.dtype) && problem.dtype != DType::kF32) ||
      (!problem.attention && !problem.epilogue.activation) || !has_bias_type ||
      problem.depth().interval().min < 1) {
    return {};
  }
  const double work = problem.multiplications() * (is_half(problem.dtype) ? 1 : 10);
  std::vector<Candidate> candidates;
  for (int rank = 0; rank < kRanks; ++rank) {
    const bool usual = rank < kUsualRanks && work >= kWorthLoading;
    const double microseconds =
        usual ? 3 + rank + work / (2e6 * machine.compute_units) : std::numeric_limits<double>::infinity();
    candidates.push_back({cat(rank), microseconds, [prepare, rank, tf32 = machine.tf32](const Site& site) {
                            add_library_step(site, prepare, tf32, rank);
                          }});
  }
  return candidates;
}

}  // namespace dg::gpu
