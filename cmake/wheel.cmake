# What pip builds, and installs into the package python/weir. Its bin/ and lib/ are those of any
# other installation, so the program finds its library in the same way.
add_custom_target(wheel DEPENDS weir)
install(TARGETS weir COMPONENT wheel)
if(WEIR_HAVE_CUDA)
  add_dependencies(wheel weir-record)
  install(TARGETS weir-record DESTINATION ${CMAKE_INSTALL_LIBDIR}/weir COMPONENT wheel)
endif()
install(FILES share/weir.bash DESTINATION ${CMAKE_INSTALL_DATADIR} COMPONENT wheel)
install(DIRECTORY share/slurm DESTINATION ${CMAKE_INSTALL_DATADIR} USE_SOURCE_PERMISSIONS
        COMPONENT wheel)

# A static SQLite does not bring the libraries that it calls.
set_property(TARGET SQLite::SQLite3 APPEND PROPERTY INTERFACE_LINK_LIBRARIES m ${CMAKE_DL_LIBS})
