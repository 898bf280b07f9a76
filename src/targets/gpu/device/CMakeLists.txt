dg_layer(gpu_device USES base FOLDERS vendor)

cmake_path(GET CMAKE_CURRENT_SOURCE_DIR PARENT_PATH gpu_folder)
file(GLOB_RECURSE kernel_headers CONFIGURE_DEPENDS ${gpu_folder}/kernels/*)
add_custom_command(
  OUTPUT header_texts.cpp
  COMMAND Python::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/embed_headers.py --output header_texts.cpp
          --rocprim ${DYNAGRAPH_ROCPRIM}/rocprim --root ${gpu_folder} ${kernel_headers}
  DEPENDS embed_headers.py ${kernel_headers} ${DYNAGRAPH_ROCPRIM}/rocprim/rocprim_version.hpp
  COMMENT "Embedding the kernels' headers"
  VERBATIM)
target_sources(dg_gpu_device PRIVATE header_texts.cpp)

# The kernel headers that the host shares.
set(folder ${PROJECT_BINARY_DIR}/layers/gpu_device/targets/gpu/kernels)
file(MAKE_DIRECTORY ${folder}/platform)
foreach(shared loop_words.hpp platform/fault.hpp platform/sim_interface.hpp tally.hpp tiles.hpp)
  file(CREATE_LINK ${gpu_folder}/kernels/${shared} ${folder}/${shared} SYMBOLIC)
endforeach()
