# Highway includes each of these again for each instruction set.
set(vectorised blocks.cpp fold_kernels.cpp kernels.cpp product_kernels.cpp)
dg_layer(cpu USES runtime
         NUMERIC ${vectorised} indexing.cpp nms.cpp panels.cpp pooling.cpp ranking.cpp reader.cpp
                 reduction.cpp scan.cpp selection.cpp views.cpp winograd.cpp)

# Only their headers are needed: oneDNN is loaded at run time, and Highway's operations are all inline.
target_include_directories(dg_cpu SYSTEM PRIVATE ${DYNAGRAPH_DNNL_HEADERS} ${DYNAGRAPH_HIGHWAY_HEADERS})
target_include_directories(dg_cpu PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
# Nothing reads the flags of floating-point exceptions, which would keep conditions out of vector loops.
set_property(SOURCE ${vectorised} nms.cpp APPEND PROPERTY COMPILE_OPTIONS -fno-trapping-math)
# In a unity build GCC takes the sources for headers, which must not use unnamed namespaces in this way.
target_compile_options(dg_cpu PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
