file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(weft_precision STATIC ${sources})
target_link_libraries(weft_precision PUBLIC weft_passes)
