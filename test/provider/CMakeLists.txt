if(NOT TARGET dynagraph_onnxruntime OR NOT TARGET dynagraph_python)
  add_test(NAME provider.library COMMAND ${CMAKE_COMMAND} -E echo "The provider or the Python package was not built")
  set_tests_properties(provider.library PROPERTIES SKIP_REGULAR_EXPRESSION "not built")
  return()
endif()

# dg_provider_test(SCRIPT DEVICE [VARIABLE=VALUE...]): that script, on a device that sessions.py knows.
function(dg_provider_test script device)
  set(environment PYTHONPATH=${PROJECT_BINARY_DIR}/python DYNAGRAPH_CACHE_DIR=${PROJECT_BINARY_DIR}/cache
                  OMP_WAIT_POLICY=passive ${ARGN})
  set(name provider.${script}.${device})
  add_test(NAME ${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
           COMMAND ${Python_EXECUTABLE} -B ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/${script}.py ${device})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "${environment}" SKIP_RETURN_CODE 77)
endfunction()

foreach(device cpu sim gpu)
  dg_provider_test(session_test ${device})
  dg_provider_test(context_test ${device})
endforeach()
dg_provider_test(device_test sim)
dg_provider_test(device_test gpu)
dg_provider_test(node_test cpu)
