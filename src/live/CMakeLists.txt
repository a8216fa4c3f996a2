weir_library(live FOLDERS run shake USES weir_record weir_model)
