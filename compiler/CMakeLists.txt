file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
add_compile_definitions(WEFT_BIN_TO_LIB="${bin_to_lib}")

foreach(folder import passes precision tensors feeds)
  add_subdirectory(frontend/${folder})
endforeach()

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(weft_pipeline STATIC ${sources})
target_link_libraries(weft_pipeline PUBLIC weft_feeds weft_search weft_codegen)

add_subdirectory(cli)
set(CMAKE_INSTALL_RPATH ${CMAKE_INSTALL_RPATH} PARENT_SCOPE) # weft-bench needs it too
