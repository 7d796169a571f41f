get_target_property(includes weft_bench_cudnn WEFT_CUDNN_INCLUDES)
if(NOT includes)
  if("$ENV{CI}" STREQUAL true)
    message(FATAL_ERROR "CI must build the cuDNN baseline, and its headers were not found")
  endif()
  message(WARNING "The cuDNN baseline is not built, so neither are its tests")
  return()
endif()

add_library(cudnn_test_graphs STATIC ../pipeline/random_graph.c)
target_link_libraries(cudnn_test_graphs PUBLIC weft_ir PkgConfig::CMOCKA)
pkg_check_modules(OPENBLAS REQUIRED IMPORTED_TARGET openblas)
set(libraries cudnn_test_graphs weft_bench_cudnn weft_precision PkgConfig::OPENBLAS)
weft_unit_tests(${libraries})

add_executable(replay_cudnn_plan programs/replay_cudnn_plan.c replay.c deviceless.c)
set_target_properties(replay_cudnn_plan PROPERTIES RUNTIME_OUTPUT_DIRECTORY
                      ${PROJECT_BINARY_DIR}/tests)
target_link_libraries(replay_cudnn_plan PRIVATE ${libraries} weft_import)

target_sources(cudnn_test_rows PRIVATE stand_in/stand_in.c stand_in/backend.c)
target_compile_definitions(cudnn_test_rows PRIVATE
                           STAND_IN_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}/stand_in")
