dg_test(cpu USES cpu)

add_test(NAME cpu.without_avx2 COMMAND cpu_test --gtest_filter=CpuOperations.*)
set_tests_properties(cpu.without_avx2 PROPERTIES ENVIRONMENT DYNAGRAPH_CPU_BASELINE=1)
add_test(NAME cpu.without_avx512 COMMAND cpu_test --gtest_filter=CpuOperations.*)
set_tests_properties(cpu.without_avx512 PROPERTIES ENVIRONMENT DYNAGRAPH_CPU_WITHOUT_AVX512=1)
