set(library_folder ${CMAKE_INSTALL_LIBDIR}/weir)
file(RELATIVE_PATH library_from_program ${CMAKE_INSTALL_FULL_BINDIR}
     ${CMAKE_INSTALL_FULL_LIBDIR}/weir)
set_property(SOURCE launcher/locate.c PROPERTY COMPILE_DEFINITIONS
             WEIR_LIBRARY_FOLDER="${library_from_program}" CUDA_ROOT="${CUDA_ROOT}")

if(NOT WEIR_HAVE_CUDA)
  weir_library(record FOLDERS protocol plan launcher launcher/no-cuda convert USES weir_trace)
  return()
endif()
weir_library(record FOLDERS protocol plan launcher launcher/cuda convert USES weir_trace weir_kernels)

# The injected library links only libc, and exports only its entry points. It must never end its
# host, so it leaves out base/memory.c: with -z defs, reaching an allocator that exits fails the link.
file(GLOB sources CONFIGURE_DEPENDS inject/*.c inject/capture/*.c inject/cupti/*.c inject/host/*.c
     inject/live/*.c inject/plan/*.c plan/*.c)
set(borrowed base/array.c base/digest.c base/error.c base/map.c base/names.c base/number.c base/text.c
    base/time.c kernels/delay.c kernels/driver.c record/launcher/process.c
    model/graph/steps/cuts.c model/graph/steps/history.c model/graph/steps/loops.c model/graph/steps/marks.c
    model/graph/steps/tracker.c
    trace/callname.c trace/demangle.c trace/paths.c base/progress.c base/warnings.c base/cubin.c
    kernels/range_list.c record/protocol/manifest.c trace/capture/capture.c trace/capture/check.c)
list(TRANSFORM borrowed PREPEND ${PROJECT_SOURCE_DIR}/src/)
add_library(weir-record MODULE ${sources} ${borrowed})
target_link_libraries(weir-record PRIVATE weir_plain_flags cuda_headers Threads::Threads
                      ${CMAKE_DL_LIBS} ${IBERTY_LIBRARY})
add_dependencies(weir-record weir_kernels) # which makes the delay kernel
weir_embeds(${PROJECT_SOURCE_DIR}/src/kernels/delay.c ${PROJECT_BINARY_DIR}/delay.fatbin)
weir_embeds(${PROJECT_SOURCE_DIR}/src/kernels/range_list.c ${PROJECT_BINARY_DIR}/ranges.fatbin)
target_compile_options(weir-record PRIVATE -fno-semantic-interposition)
target_link_options(weir-record PRIVATE -Wl,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/inject/exports.map
                    -Wl,-z,nodelete,-z,defs)
install(TARGETS weir-record DESTINATION ${library_folder})
