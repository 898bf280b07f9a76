execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
if(NOT SKBUILD AND NOT (nanobind_ROOT AND Python_Development.Module_FOUND))
  message(STATUS "The Python package is left out: ${Python_EXECUTABLE} lacks nanobind or its headers")
  return()
endif()
find_package(nanobind CONFIG REQUIRED)

# The whole library is inside the extension, and none of its symbols leaves it.
nanobind_add_module(dynagraph_python STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS core.cpp stopping.cpp)
target_link_libraries(dynagraph_python PRIVATE dg_api dg_shared_dependencies)
target_link_options(dynagraph_python PRIVATE LINKER:--exclude-libs,ALL)
set(package ${CMAKE_CURRENT_BINARY_DIR}/dynagraph)
set_target_properties(dynagraph_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package})

# PYTHONPATH=build/python gives the package without installing it.
file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/dynagraph dynagraph/*.py)
file(MAKE_DIRECTORY ${package})
foreach(source ${sources})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/dynagraph/${source} ${package}/${source} SYMBOLIC)
endforeach()
file(CREATE_LINK ${PROJECT_BINARY_DIR}/lib/libdynagraph_onednn.so ${package}/libdynagraph_onednn.so SYMBOLIC)

if(SKBUILD)
  # From inside the package, the driver too finds oneDNN's module and NVIDIA's wheels.
  install(TARGETS dynagraph_python dynagraph_onednn dynagraph-driver DESTINATION dynagraph COMPONENT python)
  install(PROGRAMS driver_launcher.py RENAME dynagraph-driver DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT python)
endif()

if(TARGET dynagraph_onnxruntime)
  file(CREATE_LINK ${PROJECT_BINARY_DIR}/lib/libdynagraph_onnxruntime.so ${package}/libdynagraph_onnxruntime.so SYMBOLIC)
  if(SKBUILD)
    add_dependencies(dynagraph_python dynagraph_onnxruntime)
    install(TARGETS dynagraph_onnxruntime LIBRARY DESTINATION dynagraph COMPONENT python)
  endif()
endif()
