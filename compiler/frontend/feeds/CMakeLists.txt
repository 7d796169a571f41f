file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(weft_feeds STATIC ${sources})
target_link_libraries(weft_feeds PUBLIC weft_tensors weft_precision)
