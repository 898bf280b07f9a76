if(NOT TARGET dynagraph_python)
  add_test(NAME python.package COMMAND ${CMAKE_COMMAND} -E echo "The Python package was not built")
  set_tests_properties(python.package PROPERTIES SKIP_REGULAR_EXPRESSION "not built")
  return()
endif()

set(environment PYTHONPATH=${PROJECT_BINARY_DIR}/python DYNAGRAPH_CACHE_DIR=${PROJECT_BINARY_DIR}/cache
                PYTHONDONTWRITEBYTECODE=1 OMP_WAIT_POLICY=passive)
file(GLOB scripts CONFIGURE_DEPENDS *_test.py)
foreach(script ${scripts})
  cmake_path(GET script STEM name)
  add_test(NAME python.${name} COMMAND Python::Interpreter ${script} -v WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(python.${name} PROPERTIES ENVIRONMENT "${environment}" SKIP_RETURN_CODE 77)
endforeach()
