#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "command_line.hpp"
#include "engine/program.hpp"

namespace dg::driver {

// The inputs of one run, checked against the program, on the host.
struct DataSet {
  std::string name;              // empty unless --data names a folder of data sets
  std::filesystem::path folder;  // empty without --data
  PortValues given;              // by position in the signature
  Call call;
};

// The extents that generated inputs would have. It prints them.
std::vector<Extents> planned_extents(const CommandLine& line, const Program& program);

// Its tensors, each as "images f32[1, 3, 224, 224]".
std::vector<std::string> input_types(const Signature& signature, const DataSet& set);

// Reads or generates one set at a time, as the flags say. Unless they are to be mixed, it prints their names.
void for_each_data_set(const CommandLine& line, const Program& program,
                       const std::function<void(const DataSet&)>& visit);

}  // namespace dg::driver
