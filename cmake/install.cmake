# The shared library, with its headers, CMake package and pkg-config file.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

add_library(pippin SHARED $<TARGET_OBJECTS:pippin_core>)
add_library(pippin::pippin ALIAS pippin)
target_link_libraries(pippin PRIVATE pippin_core)
target_include_directories(pippin INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                            $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_features(pippin INTERFACE cxx_std_20)
# Clang leaves a sanitizer's own symbols to the program.
target_link_options(pippin PRIVATE $<$<NOT:$<CONFIG:Sanitize>>:LINKER:--no-undefined>
                    LINKER:--version-script=${CMAKE_CURRENT_LIST_DIR}/exports.map)
# Before 1.0, each minor version may change the binary interface.
set_target_properties(pippin PROPERTIES VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
  LINK_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/exports.map)

install(TARGETS pippin EXPORT pippin)
install(DIRECTORY include/pippin TYPE INCLUDE)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/pippin)
install(EXPORT pippin NAMESPACE pippin:: FILE pippin-config.cmake DESTINATION ${package_dir})
write_basic_package_version_file(pippin-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/pippin-config-version.cmake DESTINATION ${package_dir})

# Its paths are relative to itself, so that `cmake --install --prefix` works.
file(RELATIVE_PATH pkgconfig_to_include ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
     ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/pippin.pc.in pippin.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/pippin.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
