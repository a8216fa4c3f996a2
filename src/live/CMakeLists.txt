weir_library(live FOLDERS run shake tune USES weir_record weir_replay weir_model)
