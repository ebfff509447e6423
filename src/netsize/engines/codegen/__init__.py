"""The LLVM IR builder, and the activations, losses and optimizers that the CPU and CUDA kernels share.

The two kernels differ only in their loops. Both add a product's terms from the first to the last, starting at the bias
or at 0, and flush denormal numbers to 0. So they give the same bits.
"""
