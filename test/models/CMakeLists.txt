# dg_driver_script(NAME SCRIPT ARGUMENT...): a Python test of the driver, for which 77 means skipped.
function(dg_driver_script name script)
  add_test(NAME models.${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
           COMMAND ${Python_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/${script}
                   --driver $<TARGET_FILE:dynagraph-driver> ${ARGN})
  set_tests_properties(models.${name} PROPERTIES SKIP_RETURN_CODE 77
                                                 ENVIRONMENT DYNAGRAPH_CACHE_DIR=${PROJECT_BINARY_DIR}/cache)
endfunction()

foreach(model minilm minilm_exported piper resnet18 detr)
  dg_driver_script(${model} trained_models.py --models ${model} --targets ref)
endforeach()
dg_driver_script(vit trained_models.py --models vit --targets cpu)
dg_driver_script(minilm_sim trained_models.py --models minilm --targets sim)
dg_driver_script(quantized_detector quantized_detector.py --targets ref)
dg_driver_script(shapes_int8 calibrated_models.py shapes)
dg_driver_script(resnet18_int8 calibrated_models.py resnet18)
dg_driver_script(onnxruntime_tools onnxruntime_tools.py --target cpu)
dg_driver_script(spellings spellings.py)
dg_driver_script(attention attention.py --target cpu)
dg_driver_script(attention_sim attention.py --target sim --exports sdpa_causal_script sdpa_grouped_dynamo23 mha_padded_dynamo)
