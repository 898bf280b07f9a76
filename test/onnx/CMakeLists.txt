dg_test(onnx USES onnx)

# The scripts write models and files with ONNX's and NumPy's own writers, and ask onnxruntime for the results.
set(data ${CMAKE_CURRENT_BINARY_DIR}/data)
foreach(kind models files)
  add_custom_command(
    OUTPUT ${data}/${kind}.stamp
    COMMAND ${CMAKE_COMMAND} -E rm -rf ${data}/${kind}
    COMMAND ${Python_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/make_${kind}.py ${data}/${kind}
    COMMAND ${CMAKE_COMMAND} -E touch ${data}/${kind}.stamp
    DEPENDS make_${kind}.py make_models.py)
endforeach()
add_custom_target(onnx_test_data DEPENDS ${data}/models.stamp ${data}/files.stamp)
add_dependencies(onnx_test onnx_test_data)
target_compile_definitions(onnx_test_objects PRIVATE DG_GENERATED_DATA="${data}")
