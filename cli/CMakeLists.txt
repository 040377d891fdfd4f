find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)
find_library(CSV_LIBRARY csv REQUIRED)
find_library(EXIF_LIBRARY exif REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_executable(pippin_cli ${sources})
set_target_properties(pippin_cli PROPERTIES OUTPUT_NAME pippin)
target_include_directories(pippin_cli PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(pippin_cli PRIVATE pippin_core CLI11::CLI11 fmt::fmt
                      nlohmann_json::nlohmann_json JPEG::JPEG PNG::PNG ${CSV_LIBRARY} ${EXIF_LIBRARY})
set_source_files_properties(pixels.cc PROPERTIES COMPILE_OPTIONS "-O3;-fno-math-errno")
# Optimizing the flag parser takes longer than any other file, and gains nothing.
set_source_files_properties(main.cc PROPERTIES COMPILE_OPTIONS -O0)

if(SKBUILD)
  install(TARGETS pippin_cli DESTINATION ${SKBUILD_SCRIPTS_DIR})
else()
  install(TARGETS pippin_cli)
endif()
