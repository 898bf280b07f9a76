dg_layer(verify USES cases engine FOLDERS debug NUMERIC compare.cpp)

# The script is embedded, so that an installed driver needs no file beside it.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS run_onnxruntime.py)
file(READ run_onnxruntime.py script)
file(CONFIGURE OUTPUT run_onnxruntime.inc CONTENT "R\"script(@script@)script\"\n" @ONLY)
target_include_directories(dg_verify PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
