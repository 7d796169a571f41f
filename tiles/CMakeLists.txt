file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(weft_tiles STATIC ${sources})
target_link_libraries(weft_tiles PUBLIC weft_ir weft_gpus)
# Every method's functions have the same parameters, and few need them all.
target_compile_options(weft_tiles PRIVATE -Wno-unused-parameter)

# All that device code may include.
file(GLOB_RECURSE device_files CONFIGURE_DEPENDS *.cuh sizes.h tables.h)
weft_embed_by_path(weft_tiles tile_sources ${device_files} ${PROJECT_SOURCE_DIR}/ir/program/kinds.h
                   ${PROJECT_SOURCE_DIR}/ir/program/frames.h ${PROJECT_SOURCE_DIR}/runtime/launch.h
                   ${PROJECT_SOURCE_DIR}/runtime/tensor_map.h)
