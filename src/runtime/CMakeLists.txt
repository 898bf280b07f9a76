dg_layer(runtime USES ir)
