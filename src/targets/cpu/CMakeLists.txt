# Highway includes each of these again for each instruction set.
set(vectorised blocks.cpp fold_kernels.cpp kernels.cpp panel_kernels.cpp product_kernels.cpp)
dg_layer(cpu USES runtime
         NUMERIC ${vectorised} indexing.cpp integers.cpp nms.cpp pooling.cpp ranking.cpp reader.cpp
                 reduction.cpp scan.cpp selection.cpp transposed.cpp views.cpp windows.cpp winograd.cpp)

# Only its headers are needed: Highway's operations are all inline.
target_include_directories(dg_cpu SYSTEM PRIVATE ${DYNAGRAPH_HIGHWAY_HEADERS})
target_include_directories(dg_cpu PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
# Nothing reads the flags of floating-point exceptions, which would keep conditions out of vector loops.
set_property(SOURCE ${vectorised} nms.cpp APPEND PROPERTY COMPILE_OPTIONS -fno-trapping-math)
# The order of a product's sum is ours to choose, and so is its rounding.
set_property(SOURCE panel_kernels.cpp APPEND PROPERTY COMPILE_OPTIONS -ffp-contract=fast)
# In a unity build GCC takes the sources for headers, which must not use unnamed namespaces in this way.
target_compile_options(dg_cpu PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)

add_library(dynagraph_onednn MODULE onednn/module.cpp)
target_include_directories(dynagraph_onednn SYSTEM PRIVATE ${DYNAGRAPH_DNNL_HEADERS})
target_link_libraries(dynagraph_onednn PRIVATE ${DYNAGRAPH_DNNL} OpenMP::OpenMP_CXX)
set_target_properties(dynagraph_onednn PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
add_dependencies(dg_cpu dynagraph_onednn)
foreach(component library driver)
  install(TARGETS dynagraph_onednn LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT ${component})
endforeach()
