"""The fused CPU engine: whole epochs compiled to SIMD code, with several nets in each vector.

A step of a small net is under a microsecond of arithmetic, so frameworks spend their time on dispatch. Read layout,
tiling, kernel, passes, matmul, engine and compiler, in this order. No operation mixes nets, so a net's bits depend on
neither its job nor its neighbours. A kernel serves all depths, and is cached by processor.

Vectors have 16 lanes with AVX-512, 8 with AVX2 and 4 with NEON. NUMBA_CPU_NAME=haswell compiles for an older processor.
The NEON build gives x86's bits under QEMU, and has not run on Arm hardware.
"""
