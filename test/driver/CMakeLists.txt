set(environment DYNAGRAPH_BUILD=${PROJECT_BINARY_DIR} DYNAGRAPH_CACHE_DIR=${PROJECT_BINARY_DIR}/cache
                CMAKE=${CMAKE_COMMAND} CXX=${CMAKE_CXX_COMPILER} PYTHONDONTWRITEBYTECODE=1
                OMP_WAIT_POLICY=passive)

file(GLOB scripts CONFIGURE_DEPENDS *_test.py)
foreach(script ${scripts})
  cmake_path(GET script STEM name)
  add_test(NAME driver.${name} COMMAND Python::Interpreter ${script} -v WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(driver.${name} PROPERTIES ENVIRONMENT "${environment}")
endforeach()

# Every case on every target, with all its data sets in order on one program.
file(GLOB models CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/test/cases/*/model.onnx
                                   ${PROJECT_SOURCE_DIR}/examples/*/model.onnx)
foreach(target ref cpu sim gpu)
  foreach(model ${models})
    cmake_path(GET model PARENT_PATH folder)
    cmake_path(GET folder FILENAME name)
    add_test(NAME driver.${target}.${name} COMMAND dynagraph-driver verify ${model} --data ${folder} --${target})
    set_tests_properties(driver.${target}.${name} PROPERTIES ENVIRONMENT "${environment}"
                         SKIP_REGULAR_EXPRESSION "there is no GPU 0")
  endforeach()
endforeach()
