# The driver, with the faults that PLANTED_FAULT names added through the library's extension points.
add_executable(planted-driver planted.cpp $<TARGET_OBJECTS:dynagraph-driver>)
add_dependencies(planted-driver dynagraph-driver)
target_include_directories(planted-driver PRIVATE ${PROJECT_SOURCE_DIR}/test)
target_link_libraries(planted-driver PRIVATE dg_verify dg_static_dependencies)
