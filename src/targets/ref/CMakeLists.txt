dg_layer(ref USES runtime)
