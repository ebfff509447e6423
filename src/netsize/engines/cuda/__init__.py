"""The `gpu` engine: one CUDA kernel in which a thread block trains nets that stay in its shared memory.

Read layout, tiling, layout_selection, arithmetic, thread_block, kernel, passes, matmul, engine, compiler and driver, in
this order. Narrow nets share a block, and a layer costs one barrier in each direction. A model of the multiprocessor
selects the layout, which never changes a result. Its constants are estimates; benchmarks/README.md says how to fit
them.

Without a GPU, the tests run the kernel's code on the CPU, thread by thread, and record every access to shared memory.
They also assemble its PTX for four architectures, and run whole jobs on a simulated driver.
"""
