cmake_minimum_required(VERSION 3.18)
project(rocm_ep LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
add_compile_options(-Wall -Wextra)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter)
find_package(Threads REQUIRED)

# Where rocm_ep/_base/paths.py looks.
set(ROCM_EP_LIBRARY_DIR rocm_ep/_lib)
set(ROCM_EP_DATA_DIR rocm_ep/_data)

add_subdirectory(providers/cuda)
add_subdirectory(providers/rocm)
add_subdirectory(providers/emulator)
add_subdirectory(providers/onnxruntime)
add_subdirectory(providers/mapping)

# An editable install reads these from the checkout.
if(NOT SKBUILD_STATE STREQUAL "editable")
  install(DIRECTORY kernels models DESTINATION ${ROCM_EP_DATA_DIR} PATTERN __pycache__ EXCLUDE)
  install(DIRECTORY providers/include providers/emulator DESTINATION ${ROCM_EP_DATA_DIR}/providers
          FILES_MATCHING PATTERN "*.h" PATTERN "*.hpp" PATTERN "*.cuh")
endif()
