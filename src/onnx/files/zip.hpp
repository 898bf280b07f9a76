#pragma once

#include <functional>
#include <string>
#include <string_view>

// Zip archives in memory, such as NumPy's .npz, read by minizip.
namespace dg::onnx {

bool is_zip(std::string_view bytes);

// Calls `visit` with each file's name, and a function that unpacks it. Throws InputError if the archive is
// damaged.
void for_each_zipped(
    std::string_view archive,
    const std::function<void(const std::string&, const std::function<std::string()>&)>& visit);

}  // namespace dg::onnx
