dg_layer(cases USES runtime)
