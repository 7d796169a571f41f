# Packed into the GPU check's kit, and not installed.
pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)
file(GLOB sources CONFIGURE_DEPENDS program/*.c program/probes/*.c)
add_executable(weft-check ${sources})
set(probes probe.h probe.cuh rates.cuh links.cuh code_size.cuh wgmma.cuh) # pasted together in this order
list(TRANSFORM probes PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/program/probes/)
weft_embed(weft-check probe_sources ${probes})
target_link_libraries(weft-check PRIVATE weft_bench_device weft_commands PkgConfig::JANSSON)
