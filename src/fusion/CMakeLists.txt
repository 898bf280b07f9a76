dg_layer(fusion USES ir)
