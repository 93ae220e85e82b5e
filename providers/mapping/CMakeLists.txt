# librocm_ep_mapping.so: maps files for rocm_ep/_graph/mapping.py. It holds a signal handler, so it is never unloaded.

add_library(rocm_ep_mapping MODULE mapping.cpp)
target_link_libraries(rocm_ep_mapping PRIVATE Threads::Threads)
target_link_options(rocm_ep_mapping PRIVATE "LINKER:-z,nodelete" "LINKER:--no-undefined")
install(TARGETS rocm_ep_mapping LIBRARY DESTINATION ${ROCM_EP_LIBRARY_DIR})
