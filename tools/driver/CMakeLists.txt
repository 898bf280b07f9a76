include(GNUInstallDirs)
find_package(nlohmann_json 3 REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(dynagraph-driver ${sources})
target_link_libraries(dynagraph-driver PRIVATE dg_verify nlohmann_json::nlohmann_json dg_static_dependencies)
target_precompile_headers(dynagraph-driver REUSE_FROM dg_standard_headers)
# An executable's objects must be built as the precompiled headers were.
target_compile_options(dynagraph-driver PRIVATE -fPIC)
set_target_properties(dynagraph-driver PROPERTIES POSITION_INDEPENDENT_CODE OFF)
add_dependencies(product dynagraph-driver)
install(TARGETS dynagraph-driver COMPONENT driver)
