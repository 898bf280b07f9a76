dg_test(cpu USES cpu)
