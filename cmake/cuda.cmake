# Sets WEIR_HAVE_CUDA, and offers weir_fatbin(). The toolkit is needed only to build: the driver and
# CUPTI are loaded at run time.
set(WEIR_HAVE_CUDA OFF)

# Takes the toolkit of COMPILER if it is complete and new enough.
macro(weir_toolkit_try compiler)
  file(REAL_PATH ${compiler} nvcc_path)
  cmake_path(GET nvcc_path PARENT_PATH nvcc_folder)
  cmake_path(GET nvcc_folder PARENT_PATH CUDA_ROOT)
  set(CUDA_FOLDERS ${CUDA_ROOT} ${CUDA_ROOT}/extras/CUPTI
      ${CUDA_ROOT}/targets/${CMAKE_SYSTEM_PROCESSOR}-linux ${CUDA_ROOT}/targets/sbsa-linux)
  find_path(CUDA_INCLUDE cuda.h HINTS ${CUDA_FOLDERS} PATH_SUFFIXES include)
  find_path(CUPTI_INCLUDE cupti.h HINTS ${CUDA_FOLDERS} PATH_SUFFIXES include)
  find_path(NVTX_INCLUDE nvtx3/nvToolsExt.h HINTS ${CUDA_FOLDERS} PATH_SUFFIXES include)
  execute_process(COMMAND ${compiler} --version OUTPUT_VARIABLE nvcc_says)
  string(REGEX MATCH "release ([0-9.]+)" nvcc_says "${nvcc_says}")
  set(CUDA_VERSION ${CMAKE_MATCH_1})
  if(CUDA_INCLUDE AND CUPTI_INCLUDE AND NVTX_INCLUDE AND CUDA_VERSION VERSION_GREATER_EQUAL 12.8)
    set(WEIR_HAVE_CUDA ON)
  else()
    unset(CUDA_INCLUDE CACHE)
    unset(CUPTI_INCLUDE CACHE)
    unset(NVTX_INCLUDE CACHE)
  endif()
endmacro()

if(WEIR_CUDA)
  find_program(NVCC nvcc HINTS ENV CUDA_HOME ENV CUDA_PATH PATHS /usr/local/cuda PATH_SUFFIXES bin)
  if(NVCC)
    weir_toolkit_try(${NVCC})
  endif()
endif()

if(SKBUILD AND WEIR_CUDA AND NOT WEIR_HAVE_CUDA)
  # The toolkit that pyproject.toml has pip install.
  execute_process(COMMAND ${Python_EXECUTABLE} -c "import nvidia.cu13 as p; print(p.__path__[0])"
                  OUTPUT_VARIABLE package OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  if(package AND EXISTS ${package}/bin/nvcc)
    set(NVCC ${package}/bin/nvcc)
    weir_toolkit_try(${NVCC})
  endif()
  # pip hides a successful build's messages, so nobody would learn what the wheel lacks.
  if(NOT WEIR_HAVE_CUDA)
    message(FATAL_ERROR "No CUDA toolkit 12.8 or later with CUPTI. Unset CUDA_HOME to have pip "
            "download one, or set CMAKE_ARGS=-DWEIR_CUDA=OFF to build without record and replay.")
  endif()
endif()

# CUDA_ROOT is compiled in as the last place to look for libraries. A wheel runs on other machines,
# and its toolkit may have been in a temporary folder that anyone can make again.
if(SKBUILD)
  set(CUDA_ROOT "")
endif()

if(NOT WEIR_HAVE_CUDA)
  message(STATUS "No CUDA toolkit 12.8 or later with CUPTI: building without record and replay")
  return()
endif()

add_library(cuda_headers INTERFACE)
target_include_directories(cuda_headers SYSTEM INTERFACE
                           ${CUDA_INCLUDE} ${CUPTI_INCLUDE} ${NVTX_INCLUDE})

# A driver runs machine code from any toolkit of its own major version or an older one, but compiles
# PTX only from toolkits that are no newer than itself. So there is machine code for each major
# architecture, and PTX for later ones. Compression makes that about a tenth of the size.
set(CUDA_ALL_TARGETS -Xfatbin=-compress-all -gencode arch=compute_90,code=[sm_90,compute_90])
foreach(architecture 75 80 100 120)
  list(APPEND CUDA_ALL_TARGETS -gencode arch=compute_${architecture},code=sm_${architecture})
endforeach()
if(CUDA_VERSION VERSION_GREATER_EQUAL 13.0)
  list(APPEND CUDA_ALL_TARGETS -gencode arch=compute_110,code=sm_110)
endif()

# The tests' builds compile for one card, which is quicker, and the fake driver cannot decompress.
if(WEIR_TESTS)
  set(CUDA_TARGETS -gencode arch=compute_90,code=[sm_90,compute_90]
                   -gencode arch=compute_75,code=compute_75)
else()
  set(CUDA_TARGETS ${CUDA_ALL_TARGETS})
endif()

# Compiles src/kernels/NAME.cu to NAME.fatbin in the build folder, for USER, a C file of the calling
# folder, to EMBED(). It is for CUDA_TARGETS, unless further arguments give nvcc other targets. NAME
# may also be a source's full path.
function(weir_fatbin name user)
  set(source ${PROJECT_SOURCE_DIR}/src/kernels/${name}.cu)
  if(IS_ABSOLUTE ${name})
    set(source ${name})
    cmake_path(GET source STEM name)
  endif()
  set(targets ${ARGN})
  if(NOT targets)
    set(targets ${CUDA_TARGETS})
  endif()
  set(fatbin ${PROJECT_BINARY_DIR}/${name}.fatbin)
  add_custom_command(
    OUTPUT ${fatbin}
    COMMAND ${NVCC} --fatbin -O3 -std=c++17 -I${PROJECT_SOURCE_DIR}/src -Werror all-warnings
            ${targets} -MD -MF ${fatbin}.d -o ${fatbin} ${source}
    DEPENDS ${source}
    DEPFILE ${fatbin}.d
    VERBATIM)
  weir_embeds(${user} ${fatbin})
endfunction()
