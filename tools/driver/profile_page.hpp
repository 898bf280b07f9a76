#pragma once

#include <span>
#include <string>

#include "profile.hpp"

namespace dg::driver {

// One HTML page that has no script and loads nothing. Names from the model are only ever text in it.
std::string profile_page(const std::string& model, const std::string& target,
                         std::span<const Profile> profiles);

}  // namespace dg::driver
