dg_test(fusion USES gpu)
