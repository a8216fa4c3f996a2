add_executable(write-trace write_trace.c)
target_link_libraries(write-trace PRIVATE test_support)
if(NOT WEIR_HAVE_CUDA)
  return()
endif()

# The names of all of CUPTI's driver callbacks, which are in the order of their introduction.
file(STRINGS ${CUPTI_INCLUDE}/cupti_driver_cbid.h callbacks REGEX "_CBID_cu")
list(TRANSFORM callbacks REPLACE ".*_CBID_([A-Za-z0-9_]+).*" "\\1")
list(JOIN callbacks ")\nNAMED(" named)
file(GENERATE OUTPUT callbacks.def CONTENT "NAMED(${named})\n")

enable_language(CXX)
file(GLOB sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "/write_trace.c$")
add_library(fake_objects OBJECT ${sources} kernels.cu ${PROJECT_SOURCE_DIR}/src/base/array.c
            ${PROJECT_SOURCE_DIR}/src/base/memory.c)
set_target_properties(fake_objects PROPERTIES CXX_STANDARD 17 POSITION_INDEPENDENT_CODE ON)
set_source_files_properties(kernels.cu workloads/kernels.cu PROPERTIES LANGUAGE CXX
                            COMPILE_OPTIONS "-fno-strict-aliasing;-Wno-unknown-pragmas")
target_include_directories(fake_objects PRIVATE .. ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(fake_objects PUBLIC weir_plain_flags cuda_headers Threads::Threads)
add_dependencies(fake_objects toy)
weir_embeds(kernels.cu ${PROJECT_BINARY_DIR}/times3.fatbin)

# One library answers to all of these names, in a FOLDER for LD_LIBRARY_PATH. See fake.h.
function(fake_library target folder)
  add_library(${target} SHARED)
  target_link_libraries(${target} PRIVATE fake_objects)
  target_link_options(${target} PRIVATE -Wl,-Bsymbolic) # a kernel may share a name with libc
  set_target_properties(${target} PROPERTIES OUTPUT_NAME cuda SUFFIX .so.1
                        LIBRARY_OUTPUT_DIRECTORY ${folder})
  file(MAKE_DIRECTORY ${folder})
  foreach(name libcupti.so.13 libsanitizer-public.so)
    file(CREATE_LINK libcuda.so.1 ${folder}/${name} SYMBOLIC)
  endforeach()
endfunction()
fake_library(fake_driver ${CMAKE_CURRENT_BINARY_DIR})

# The driver of CUDA VERSION, which exports nothing that came after the function LAST.
function(fake_old_library version last)
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/cuda-${version})
  list(FIND callbacks ${last} index)
  math(EXPR index "${index} + 1")
  list(SUBLIST callbacks ${index} -1 later)
  list(JOIN later "; " later)
  file(GENERATE OUTPUT ${folder}/exports.map CONTENT "{ local: ${later}; };\n")
  fake_library(fake_driver_${version} ${folder})
  target_link_options(fake_driver_${version} PRIVATE
                      -Wl,--version-script=${folder}/exports.map,--undefined-version)
endfunction()
fake_old_library(12.0 cuLibraryGetUnifiedFunction)
fake_old_library(12.4 cuCtxFromGreenCtx)

# NCCL has a folder of its own, so that it hides no real one. Its payloads need CUDA 12.9's NVTX.
if(EXISTS ${NVTX_INCLUDE}/nvtx3/nvToolsExtPayload.h)
  add_library(fake_nccl SHARED nccl/nccl.c)
  set_target_properties(fake_nccl PROPERTIES OUTPUT_NAME nccl SUFFIX .so.2
                        LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/nccl)
  target_include_directories(fake_nccl PUBLIC ..)
  target_link_libraries(fake_nccl PRIVATE fake_driver weir_plain_flags cuda_headers Threads::Threads
                        ${CMAKE_DL_LIBS})
  add_executable(ranks ../programs/ranks.c ../programs/program.c)
  target_link_libraries(ranks PRIVATE fake_nccl weir_kernels Threads::Threads)
  foreach(source nccl/nccl.c ../programs/ranks.c)
    weir_embeds(${source} ${PROJECT_BINARY_DIR}/toy.fatbin)
  endforeach()
endif()

if(NOT TARGET weir_workloads)
  return()
endif()

# The workloads' kernels and cuBLAS are a library of their own so that they can have the sanitizers.
# The driver cannot, because programs without a sanitizer's runtime load it too.
add_library(fake_workloads MODULE workloads/cublas.c workloads/kernels.cu ../workloads/formats.c)
set_target_properties(fake_workloads PROPERTIES CXX_STANDARD 17 OUTPUT_NAME fake-workloads
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_include_directories(fake_workloads PRIVATE ..)
target_include_directories(fake_workloads SYSTEM PRIVATE ${CUBLAS_INCLUDE})
target_link_libraries(fake_workloads PRIVATE fake_driver weir_flags cuda_headers m)
string(REGEX MATCH "^[0-9]+" cuda_major ${CUDA_VERSION})
file(CREATE_LINK libfake-workloads.so ${CMAKE_CURRENT_BINARY_DIR}/libcublas.so.${cuda_major} SYMBOLIC)
