dg_layer(passes USES ir fusion FOLDERS rules)
