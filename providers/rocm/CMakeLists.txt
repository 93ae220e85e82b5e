# librocm_ep_rocm.so: hipify's output for providers/cuda/portable, and the little that hipify cannot derive.

set(portable_dir ${PROJECT_SOURCE_DIR}/providers/cuda/portable)
set(hipified_dir ${CMAKE_CURRENT_BINARY_DIR}/hipified)
set(hipify ${PROJECT_SOURCE_DIR}/rocm_ep/_toolchain/hipify)

file(GLOB hipify_sources CONFIGURE_DEPENDS ${hipify}/*.py)
file(GLOB portable CONFIGURE_DEPENDS ${portable_dir}/*.cpp ${portable_dir}/*.h)
set(hipified)
foreach(file IN LISTS portable)
  get_filename_component(name ${file} NAME)
  list(APPEND hipified ${hipified_dir}/${name})
endforeach()

# Hipify rewrites only what changed, so a stamp records when it last ran.
add_custom_command(
  OUTPUT hipified.stamp
  BYPRODUCTS ${hipified}
  COMMAND ${Python_EXECUTABLE} ${hipify} ${portable_dir} -o ${hipified_dir}
  COMMAND ${CMAKE_COMMAND} -E touch hipified.stamp
  DEPENDS ${portable} ${hipify_sources}
  COMMENT "Hipifying the CUDA provider"
  VERBATIM)
add_custom_target(rocm_ep_hipify DEPENDS hipified.stamp)

add_provider_library(rocm_ep_rocm ${hipified_dir} ${hipified} platform.cpp dnn_platform.cpp installs.cpp runtime.cpp)
add_dependencies(rocm_ep_rocm rocm_ep_hipify)
