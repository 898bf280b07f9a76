dg_layer(passes USES ir FOLDERS rules)
