if(NOT WEIR_HAVE_CUDA)
  return()
endif()

# Compiles SOURCE with the further arguments to NAME.fatbin in the build folder, for toy.c.
function(toy_fatbin name source)
  set(fatbin ${PROJECT_BINARY_DIR}/${name}.fatbin)
  add_custom_command(
    OUTPUT ${fatbin}
    COMMAND ${NVCC} --fatbin -O3 -Werror all-warnings -gencode arch=compute_90,code=sm_90
            -gencode arch=compute_75,code=compute_75 ${ARGN} -o ${fatbin}
            ${CMAKE_CURRENT_SOURCE_DIR}/${source}
    DEPENDS ${source} toy.cuh toy.h
    VERBATIM)
  weir_embeds(toy.c ${fatbin})
endfunction()
toy_fatbin(toy toy.cu)
toy_fatbin(times3 times.cu -DFACTOR=3)
toy_fatbin(times5 times.cu -DFACTOR=5)

weir_fatbin(${CMAKE_CURRENT_SOURCE_DIR}/accesses.cu accesses.c -arch=sm_90)
weir_fatbin(${CMAKE_CURRENT_SOURCE_DIR}/graphed.cu graphed.c -arch=sm_90)
weir_fatbin(${CMAKE_CURRENT_SOURCE_DIR}/graphed_rebuilt.cu graphed.c -arch=sm_90)

# A kernel as it is built without the tests.
weir_fatbin(${CMAKE_CURRENT_SOURCE_DIR}/portable.cu portable.c ${CUDA_ALL_TARGETS})

foreach(name accesses changed graphed loop ordered pinned portable profiled reported scenes toy woken)
  add_executable(${name} ${name}.c program.c)
  target_link_libraries(${name} PRIVATE weir_kernels Threads::Threads)
endforeach()
weir_embeds(reported.c ${PROJECT_BINARY_DIR}/toy.fatbin)
add_dependencies(reported toy) # which makes that
weir_embeds(pinned.c ${PROJECT_BINARY_DIR}/toy.fatbin)
add_dependencies(pinned toy) # which makes that

add_library(xla_cuda_plugin MODULE pool.c)
set_target_properties(xla_cuda_plugin PROPERTIES PREFIX "")
target_link_libraries(xla_cuda_plugin PRIVATE weir_plain_flags cuda_headers Threads::Threads)
