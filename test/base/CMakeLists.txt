dg_test(base USES ir)
