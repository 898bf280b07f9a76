dg_test(passes USES passes)
