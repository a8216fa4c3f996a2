if(NOT WEIR_HAVE_CUDA)
  return()
endif()

# cuBLAS is loaded at run time, so only its header is needed here.
find_path(CUBLAS_INCLUDE cublas_api.h HINTS ${CUDA_FOLDERS} PATH_SUFFIXES include)
if(NOT CUBLAS_INCLUDE)
  message(STATUS "No cuBLAS: building without weir-workload")
  return()
endif()

# Not a weir_library(): weir itself has no use for it.
file(GLOB sources CONFIGURE_DEPENDS *.c */*.c)
list(FILTER sources EXCLUDE REGEX "/main\\.c$")
add_library(weir_workloads STATIC ${sources})
weir_fatbin(${PROJECT_SOURCE_DIR}/src/kernels/workloads/workload.cu gpu.c)
target_include_directories(weir_workloads SYSTEM PUBLIC ${CUBLAS_INCLUDE})
target_compile_definitions(weir_workloads PRIVATE CUDA_ROOT="${CUDA_ROOT}")
target_link_libraries(weir_workloads PUBLIC weir_kernels Threads::Threads m)

add_executable(weir-workload main.c)
target_link_libraries(weir-workload PRIVATE weir_workloads)
install(TARGETS weir-workload)
