# The stand-in is compiled against HIP's own declarations, so the compiler checks its signatures.
find_path(DYNAGRAPH_HIP_HEADERS hip/hip_version.h)
if(DYNAGRAPH_HIP_HEADERS)
  file(STRINGS ${DYNAGRAPH_HIP_HEADERS}/hip/hip_version.h is_hip_5 REGEX "define HIP_VERSION_MAJOR 5")
endif()
if(NOT is_hip_5)
  message(WARNING "The tests of the HIP device are left out: they need the headers of HIP 5")
  return()
endif()

file(GLOB stand_in_sources CONFIGURE_DEPENDS stand_in/*.cpp)
add_library(dg_hip_stand_in SHARED ${stand_in_sources})
target_compile_definitions(dg_hip_stand_in PRIVATE __HIP_PLATFORM_AMD__)
target_include_directories(dg_hip_stand_in PRIVATE ${PROJECT_SOURCE_DIR}/test)
target_include_directories(dg_hip_stand_in SYSTEM PUBLIC ${DYNAGRAPH_HIP_HEADERS})
target_link_libraries(dg_hip_stand_in PRIVATE dg_gpu_devices absl::strings absl::str_format)
# The product prefers a library that the process already has, so linking this name is all that it takes.
set_target_properties(dg_hip_stand_in PROPERTIES OUTPUT_NAME amdhip64 SOVERSION 5)

dg_test(hip USES gpu gpu_devices onnx passes hip_stand_in)
target_sources(hip_test_objects PRIVATE ../devices/queue_test.cpp)
set_property(TARGET hip_test PROPERTY INSTALL_RPATH ${CMAKE_CURRENT_BINARY_DIR})

# The onnxruntime provider's search for GPUs and its waits, which the synchronous simulator cannot check.
if(TARGET dynagraph_onnxruntime AND TARGET dynagraph_python)
  dg_provider_test(session_test hip LD_PRELOAD=$<TARGET_FILE:dg_hip_stand_in> DYNAGRAPH_GPU_BACKEND=hip)
endif()
