#include "test_model.hpp"

namespace dg::driver {
namespace {

// Protobuf's wire format, for field numbers below 16 and values and lengths below 128.
std::string number(int field, int value) { return {static_cast<char>(field << 3), static_cast<char>(value)}; }

std::string nested(int field, const std::string& bytes) {
  return std::string{static_cast<char>((field << 3) | 2), static_cast<char>(bytes.size())} + bytes;
}

std::string float_matrix(const std::string& name, int rows, int columns) {
  const std::string shape = nested(1, number(1, rows)) + nested(1, number(1, columns));
  return nested(1, name) + nested(2, nested(1, number(1, 1) + nested(2, shape)));
}

}  // namespace

std::string test_model() {
  const std::string node = nested(1, "a") + nested(1, "b") + nested(2, "c") + nested(4, "MatMul");
  const std::string graph = nested(1, node) + nested(2, "test") + nested(11, float_matrix("a", 5, 3)) +
                            nested(11, float_matrix("b", 3, 2)) + nested(12, float_matrix("c", 5, 2));
  const std::string ir_version = number(1, 8);
  const std::string opset = nested(8, number(2, 13));
  return ir_version + nested(7, graph) + opset;
}

}  // namespace dg::driver
