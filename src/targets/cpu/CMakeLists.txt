dg_layer(cpu USES runtime NUMERIC kernels.cpp reader.cpp pooling.cpp reduction.cpp selection.cpp views.cpp winograd.cpp)

# Only their headers are needed: oneDNN is loaded at run time, and Highway's operations are all inline.
target_include_directories(dg_cpu SYSTEM PRIVATE ${DYNAGRAPH_DNNL_HEADERS} ${DYNAGRAPH_HIGHWAY_HEADERS})
# Highway includes kernels.cpp again for each instruction set.
target_include_directories(dg_cpu PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
# In a unity build GCC takes the sources for headers, which must not use unnamed namespaces in this way.
target_compile_options(dg_cpu PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
