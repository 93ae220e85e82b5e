# librocm_ep_onnxruntime.so: the plugin for stock ONNX Runtime. It is one more host of the provider libraries beside it.

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(rocm_ep_onnxruntime MODULE ${sources})
target_include_directories(rocm_ep_onnxruntime PRIVATE ${PROJECT_SOURCE_DIR}/providers/include
                                                       ${PROJECT_SOURCE_DIR}/providers/cuda) # for portable/error.h
target_compile_definitions(rocm_ep_onnxruntime PRIVATE ROCM_EP_VERSION="${SKBUILD_PROJECT_VERSION}")
target_link_libraries(rocm_ep_onnxruntime PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(rocm_ep_onnxruntime PRIVATE "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map"
                                                "LINKER:-z,nodelete" "LINKER:--no-undefined")
set_target_properties(rocm_ep_onnxruntime PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
install(TARGETS rocm_ep_onnxruntime LIBRARY DESTINATION ${ROCM_EP_LIBRARY_DIR})
