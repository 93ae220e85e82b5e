# librocm_ep_emulator.so: a stand-in HIP runtime that runs kernels on the CPU.

add_library(rocm_ep_emulator SHARED
  runtime/api_device.cpp
  runtime/api_graph.cpp
  runtime/api_memory.cpp
  runtime/api_module.cpp
  runtime/api_stream.cpp
  runtime/block.cpp
  runtime/cache.cpp
  runtime/error.cpp
  runtime/fiber.cpp
  runtime/launch.cpp
  runtime/machine.cpp
  runtime/matrix.cpp
  runtime/memory.cpp
  runtime/module.cpp
  runtime/stream.cpp
  runtime/workers.cpp)
target_compile_features(rocm_ep_emulator PRIVATE cxx_std_20)
# Parsing the standard headers once makes it build twice as fast.
set_target_properties(rocm_ep_emulator PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
set_source_files_properties(runtime/matrix.cpp PROPERTIES
  COMPILE_OPTIONS -fno-strict-aliasing SKIP_UNITY_BUILD_INCLUSION ON)
# GCC would gather the lanes' fields through the stack, and stall on every one.
target_compile_options(rocm_ep_emulator PRIVATE -fno-tree-vectorize)
target_link_libraries(rocm_ep_emulator PRIVATE Threads::Threads ${CMAKE_DL_LIBS})

# Exporting only hip* keeps copies of the library in one process apart. Its threads and signal handler outlive dlclose.
target_link_options(rocm_ep_emulator PRIVATE
  "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/runtime/exports.map" "LINKER:-z,nodelete")

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  # Switching fibers does not keep a shadow stack.
  target_compile_options(rocm_ep_emulator PRIVATE -fcf-protection=none)

  # The matrix instructions once more, for the processors that can run them wider.
  add_library(rocm_ep_emulator_avx2 OBJECT runtime/matrix.cpp)
  set_target_properties(rocm_ep_emulator_avx2 PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_compile_features(rocm_ep_emulator_avx2 PRIVATE cxx_std_20)
  target_compile_options(rocm_ep_emulator_avx2 PRIVATE -mavx2 -mfma -mf16c)
  target_compile_definitions(rocm_ep_emulator_avx2 PRIVATE EMULATOR_MATRIX_AVX2)
  target_link_libraries(rocm_ep_emulator PRIVATE rocm_ep_emulator_avx2)
endif()

install(TARGETS rocm_ep_emulator LIBRARY DESTINATION ${ROCM_EP_LIBRARY_DIR})
