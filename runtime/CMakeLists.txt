file(GLOB sources CONFIGURE_DEPENDS *.c cuda/*.c instance/*.c)
file(GLOB token_sources CONFIGURE_DEPENDS tokens/*.c)
add_library(weft_runtime STATIC ${sources} ${token_sources})
target_link_libraries(weft_runtime PUBLIC ${CMAKE_DL_LIBS} PRIVATE weft::cuda_headers)

# What users deploy is one source file, built as they would: with no toolkit and no sanitiser.
set(headers launch.h tensor_map.h format.h error.h cuda/cuda_subset.h cuda/driver.h bundle.h
            instance/instance.h instance/state.h)
list(TRANSFORM headers PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
set(script ${PROJECT_SOURCE_DIR}/support/cmake/Amalgamate.cmake)
set(one_file ${CMAKE_CURRENT_BINARY_DIR}/weft_runtime.c)
add_custom_command(
  OUTPUT ${one_file}
  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} "-DFILES=${headers};${sources}"
          -DVERSION=${PROJECT_VERSION} -DOUTPUT=${one_file} -P ${script}
  DEPENDS ${headers} ${sources} ${script}
  VERBATIM)

# So is the executable's, where --cc compiles it.
set(program_files ${PROJECT_SOURCE_DIR}/support/core/printable.h
                  ${CMAKE_CURRENT_SOURCE_DIR}/program/npy.h
                  ${CMAKE_CURRENT_SOURCE_DIR}/program/weft_program.c)
set(program_file ${CMAKE_CURRENT_BINARY_DIR}/weft_program.c)
add_custom_command(
  OUTPUT ${program_file}
  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} "-DFILES=${program_files}"
          -DVERSION=${PROJECT_VERSION} -DOUTPUT=${program_file} -P ${script}
  DEPENDS ${program_files} ${script}
  VERBATIM)

set_property(DIRECTORY PROPERTY LINK_OPTIONS "")
set(deployed_flags -O2 -g0 -fno-sanitize=all -fno-lto -fvisibility=hidden)
function(add_deployed_object name source)
  add_library(${name}_object OBJECT ${source})
  target_include_directories(${name}_object PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  target_compile_options(${name}_object PRIVATE ${deployed_flags})
  set(copy ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/weft/${name}.o)
  add_custom_command(
    OUTPUT ${copy}
    COMMAND ${CMAKE_COMMAND} -E copy $<TARGET_OBJECTS:${name}_object> ${copy}
    DEPENDS ${name}_object $<TARGET_OBJECTS:${name}_object>
    VERBATIM)
  add_custom_target(${name}_copy DEPENDS ${copy})
  install(FILES ${copy} DESTINATION ${CMAKE_INSTALL_LIBDIR}/weft)
endfunction()
add_deployed_object(weft_runtime ${one_file})
add_deployed_object(weft_program program/weft_program.c)

# What `weft compile` writes and builds for each bundle.
add_library(weft_deployed_sources STATIC)
weft_embed(weft_deployed_sources deployed_sources ${CMAKE_CURRENT_SOURCE_DIR}/weft.h ${one_file}
           ${program_file})
add_dependencies(weft_deployed_sources weft_runtime_copy weft_program_copy)

# The installed libraries have the tokens too.
add_library(weft_tokens_object OBJECT ${token_sources})
target_compile_definitions(weft_tokens_object PRIVATE WEFT_WITHOUT_TOOLKIT)
target_compile_options(weft_tokens_object PRIVATE ${deployed_flags})
set(objects $<TARGET_OBJECTS:weft_runtime_object> $<TARGET_OBJECTS:weft_tokens_object>)

add_library(weft_shared SHARED ${objects})
target_link_libraries(weft_shared PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(weft_shared PROPERTIES OUTPUT_NAME weft SOVERSION 1)

add_library(weft_static STATIC ${objects})
set_target_properties(weft_static PROPERTIES OUTPUT_NAME weft_runtime
                      ARCHIVE_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})

install(TARGETS weft_static weft_shared)
install(FILES ${one_file} DESTINATION ${CMAKE_INSTALL_DATADIR}/weft)
install(FILES weft.h weft_tokens.h TYPE INCLUDE)
