dg_layer(engine USES gpu onnx passes runtime ref cpu gpu_devices NUMERIC generated_inputs.cpp)
set_source_files_properties(version.cpp PROPERTIES COMPILE_DEFINITIONS DG_VERSION="${PROJECT_VERSION}"
                                                   SKIP_PRECOMPILE_HEADERS ON)
