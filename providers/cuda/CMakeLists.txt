# librocm_ep_cuda.so, and the recipe that librocm_ep_rocm.so shares with it.

# A provider library, from the portable sources in `portable_dir` and the calling folder's own.
function(add_provider_library name portable_dir)
  add_library(${name} MODULE ${ARGN})
  target_include_directories(${name} PRIVATE ${CMAKE_CURRENT_SOURCE_DIR} ${portable_dir}
                                             ${PROJECT_SOURCE_DIR}/providers/include)
  target_link_libraries(${name} PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
  target_link_options(${name} PRIVATE "LINKER:--version-script=${CMAKE_CURRENT_FUNCTION_LIST_DIR}/exports.map"
                                      "LINKER:-z,nodelete" "LINKER:--no-undefined")
  # One translation unit builds in a third of the time, and lets the hot path inline across files.
  set_target_properties(${name} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  install(TARGETS ${name} LIBRARY DESTINATION ${ROCM_EP_LIBRARY_DIR})
endfunction()

file(GLOB sources CONFIGURE_DEPENDS portable/*.cpp)
add_provider_library(rocm_ep_cuda ${CMAKE_CURRENT_SOURCE_DIR}/portable ${sources} platform.cpp dnn_platform.cpp)
