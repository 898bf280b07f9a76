add_executable(run_models run_models.cpp)
target_link_libraries(run_models PRIVATE dg_verify dg_static_dependencies)

# dg_model_test(SCRIPT TARGET SHARDS): that script on that target, as so many tests.
function(dg_model_test script target shards)
  foreach(shard RANGE 1 ${shards})
    set(name conformance.${script}.${target}.${shard})
    add_test(NAME ${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
             COMMAND ${Python_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/${script}.py ${target}
                     --program $<TARGET_FILE:run_models> --shard ${shard} ${shards})
    set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77
                                            ENVIRONMENT DYNAGRAPH_CACHE_DIR=${PROJECT_BINARY_DIR}/cache)
  endforeach()
endfunction()

foreach(script node_tests against_onnxruntime)
  dg_model_test(${script} ref 1)
  dg_model_test(${script} cpu 1)
  dg_model_test(${script} gpu 4)
endforeach()
dg_model_test(node_tests sim 4)
