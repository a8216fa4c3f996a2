if(NOT TARGET weir_workloads)
  return()
endif()

add_executable(check-workloads check.c check_decode.c check_norm.c check_train.c formats.c)
target_link_libraries(check-workloads PRIVATE weir_workloads)

add_executable(unit-workloads unit.c)
target_link_libraries(unit-workloads PRIVATE weir_workloads ${CMOCKA_LIBRARY})
target_include_directories(unit-workloads PRIVATE ..)
add_test(NAME workloads COMMAND unit-workloads)

# The norm kernels as a library, for bench/norm.py to call beside PyTorch's.
set(source ${PROJECT_SOURCE_DIR}/src)
add_library(norm SHARED ${source}/kernels/norm.c ${source}/kernels/driver.c ${source}/base/error.c)
target_link_libraries(norm PRIVATE weir_plain_flags cuda_headers ${CMAKE_DL_LIBS})
add_dependencies(norm weir_kernels)
weir_embeds(${source}/kernels/norm.c ${PROJECT_BINARY_DIR}/norm.fatbin)
