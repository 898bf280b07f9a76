dg_layer(gpu_devices USES gpu_device FOLDERS sim cuda hip)

target_link_libraries(dg_gpu_devices PRIVATE ${DYNAGRAPH_BOOST_CONTEXT})
# Sanitizers cannot follow a switch of stacks.
set_source_files_properties(sim/block_runner.cpp PROPERTIES COMPILE_OPTIONS "-O2;-fno-sanitize=all"
                            SKIP_PRECOMPILE_HEADERS ON)
