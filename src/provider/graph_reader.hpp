#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "onnx/import.hpp"
#include "provider/ort.hpp"

// Reads onnxruntime's graphs for the importer.
namespace dg::provider {

using Values = std::vector<Ort::ConstValueInfo>;

// Its inputs, and what its subgraphs capture. Neither list holds those that are left out.
Values values_read(Ort::ConstNode node);
Values values_written(Ort::ConstNode node);

// As the importer's errors name it: Gather 'pick'.
std::string place_of(Ort::ConstNode node);
Container container_of(Ort::ConstValueInfo value);

// Throws ModelError if the importer lacks its operator or one of its types, in its subgraphs too.
void expect_known(Ort::ConstNode node);

// A model of those nodes of `graph`, which holds a copy of their weights. All else that they read is an
// input.
std::shared_ptr<const onnx::Model> model_of(Ort::ConstGraph graph, std::span<const Ort::ConstNode> nodes,
                                            const Values& outputs);

}  // namespace dg::provider
