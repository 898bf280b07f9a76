dg_test(ir USES ir)
