add_executable(run_models run_models.cpp)
target_link_libraries(run_models PRIVATE dg_verify dg_static_dependencies)

# dg_script_test(SCRIPT TARGET NUMBER ARGUMENT...): that script on that target.
function(dg_script_test script target number)
  set(name conformance.${script}.${target}.${number})
  add_test(NAME ${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
           COMMAND ${Python_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/${script}.py ${target}
                   --program $<TARGET_FILE:run_models> ${ARGN})
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77
                                          ENVIRONMENT DYNAGRAPH_CACHE_DIR=${PROJECT_BINARY_DIR}/cache)
endfunction()

# dg_model_test(SCRIPT TARGET SHARDS): the same, divided into so many tests.
function(dg_model_test script target shards)
  foreach(shard RANGE 1 ${shards})
    dg_script_test(${script} ${target} ${shard} --shard ${shard} ${shards})
  endforeach()
endfunction()

foreach(script node_tests against_onnxruntime)
  dg_model_test(${script} ref 1)
  dg_model_test(${script} cpu 1)
  dg_model_test(${script} gpu 4)
endforeach()
dg_model_test(node_tests sim 4)
dg_script_test(against_onnxruntime sim 1 ms_grouped_sinks ms_moe_sparse_mixer trt_multi_level)
foreach(target ref cpu sim gpu)
  dg_model_test(known_results ${target} 1)
endforeach()

dg_script_test(random_graphs ref 1 --jobs 1 --count 150)
dg_script_test(random_graphs cpu 1 --jobs 1 --count 400)
dg_script_test(random_graphs sim 1 --jobs 1 --count 20)
set_property(TEST conformance.random_graphs.sim.1 APPEND PROPERTY ENVIRONMENT DYNAGRAPH_SIM_UBSAN=1)
dg_script_test(random_graphs gpu 1 --count 100)

add_test(NAME conformance.mutated_models
         COMMAND ${Python_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/mutated_models.py
                 --driver $<TARGET_FILE:dynagraph-driver> --count 1000)
