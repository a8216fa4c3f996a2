if(WEIR_HAVE_CUDA)
  weir_library(footprint FOLDERS cuda USES weir_replay)
  weir_fatbin(marks cuda/marker.c)
  # The driver cannot compile a patch from PTX.
  weir_fatbin(patches cuda/sanitizer.c --compile-as-tools-patch -arch=all-major)
else()
  weir_library(footprint FOLDERS no-cuda USES weir_replay)
endif()
