include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# dg_api is for programs that link everything statically; dynagraph::dynagraph is the shared library.
dg_layer(api USES engine FOLDERS c)
target_include_directories(dg_api PUBLIC ${PROJECT_SOURCE_DIR}/include)

add_library(dynagraph SHARED $<TARGET_OBJECTS:dg_api>)
add_library(dynagraph::dynagraph ALIAS dynagraph)
target_link_libraries(dynagraph PRIVATE dg_engine dg_shared_dependencies)
target_include_directories(dynagraph INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                               $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_features(dynagraph INTERFACE cxx_std_17)
target_link_options(dynagraph PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map
                                      LINKER:--no-undefined)
set_target_properties(dynagraph PROPERTIES
                      VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
                      LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
add_dependencies(product dynagraph)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/dynagraph)
write_basic_package_version_file(dynagraph-config-version.cmake COMPATIBILITY SameMajorVersion)
install(TARGETS dynagraph EXPORT dynagraph COMPONENT library)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/ TYPE INCLUDE COMPONENT library)
install(EXPORT dynagraph NAMESPACE dynagraph:: FILE dynagraph-config.cmake DESTINATION ${package_folder}
        COMPONENT library)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/dynagraph-config-version.cmake DESTINATION ${package_folder}
        COMPONENT library)
