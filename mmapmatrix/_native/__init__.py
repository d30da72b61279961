"""The C++ extension, `kernels`: the hot loops, which hold no policy and release the GIL."""
