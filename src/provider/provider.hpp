#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "provider/devices.hpp"
#include "provider/fused_node.hpp"
#include "provider/options.hpp"
#include "provider/partition.hpp"

namespace dg::provider {

// The provider of one session. The device must outlive it.
class Provider : public OrtEp {
 public:
  Provider(const OfferedDevice& device, Config config, const OrtLogger* logger, bool passes_captures);

 private:
  void claim(Ort::ConstGraph graph, OrtEpGraphSupportInfo* claims);
  void apply_options();
  // Gives the EPContext node too, if the session wants one.
  std::unique_ptr<FusedNode> compile(Ort::ConstGraph graph, Ort::ConstNode fused, OrtNode*& context_node);
  void start_run() const;
  void say(OrtLoggingLevel level, const std::string& message) const;

  const OfferedDevice& device_;
  Config config_;
  const OrtLogger* logger_;
  Border border_;
  bool takes_all_ = true;
  std::map<size_t, std::shared_ptr<Program>> claimed_;  // by the lowest id of a node, until they are compiled
  Options options_;
  std::optional<ChosenTarget> target_;
  Residence residence_;
};

}  // namespace dg::provider
