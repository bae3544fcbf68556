"""What `utils.cpp_extension` and `utils.ffi` are built on."""
