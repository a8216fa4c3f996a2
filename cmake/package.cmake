# What is installed besides the programs, and the packages that `cpack` makes of it all.

# The page is made by running the command, which a cross-build cannot do.
if(NOT CMAKE_CROSSCOMPILING)
  add_custom_command(OUTPUT weir.1 COMMAND ${PROJECT_SOURCE_DIR}/tools/manual.sh $<TARGET_FILE:weir> weir.1
                     DEPENDS weir tools/manual.sh VERBATIM)
  add_custom_target(manual ALL DEPENDS weir.1)
  install(FILES ${PROJECT_BINARY_DIR}/weir.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
endif()
install(FILES share/weir.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions
        RENAME weir)
install(DIRECTORY share/slurm DESTINATION ${CMAKE_INSTALL_DATADIR}/weir USE_SOURCE_PERMISSIONS)
install(DIRECTORY doc/ TYPE DOC)
install(FILES LICENSE NOTICE TYPE DOC)

set(CPACK_GENERATOR TGZ)
find_program(DPKG_SHLIBDEPS dpkg-shlibdeps)
if(DPKG_SHLIBDEPS)
  list(APPEND CPACK_GENERATOR DEB)
endif()
set(CPACK_PACKAGE_FILE_NAME weir-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_CONTACT "The weir authors")
set(CPACK_PACKAGE_DESCRIPTION "Records CUDA programs, and predicts what other schedules would gain.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_SOURCE_GENERATOR "")
include(CPack)
