dg_test(gpu_constants USES gpu gpu_devices)

foreach(header cuda cublasLt cudnn_graph)
  find_path(DYNAGRAPH_${header}_FOLDER ${header}.h HINTS ENV CUDA_HOME ENV CUDA_PATH PATHS /usr/local/cuda
            PATH_SUFFIXES include)
  if(DYNAGRAPH_${header}_FOLDER)
    target_include_directories(gpu_constants_test_objects SYSTEM PRIVATE ${DYNAGRAPH_${header}_FOLDER})
  endif()
endforeach()
