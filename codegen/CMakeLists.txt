find_package(Threads REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(weft_codegen STATIC ${sources})
target_link_libraries(weft_codegen PUBLIC weft_tiles PRIVATE weft::nvrtc Threads::Threads)

file(GLOB device_files CONFIGURE_DEPENDS device/*.cuh)
weft_embed_by_path(weft_codegen kernel_sources ${device_files})
