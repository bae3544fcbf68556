import ctypes

import emulated_gpus as gpus
import emulated_kernels

_modules, _functions = [], []


def moduleLoadData(image):
    _modules.append((image, gpus.current.device))
    return len(_modules) - 1


def moduleGetFunction(module, funcname):
    image, device = _modules[module]
    with gpus.lock:
        _functions.append((funcname, device, *emulated_kernels.load(image, funcname)))
        return len(_functions) - 1


def launchKernel(
    f,
    grid_dim_x,
    grid_dim_y,
    grid_dim_z,
    block_dim_x,
    block_dim_y,
    block_dim_z,
    shared_mem_bytes,
    stream,
    kernel_params,
    extra,
):
    name, device, address, size = _functions[f]
    assert device == gpus.current.device, "the kernel was loaded on another GPU than the current one"
    assert (grid_dim_y, grid_dim_z, block_dim_x, block_dim_y, block_dim_z) == (1, 1, 256, 1, 1)
    assert 0 < grid_dim_x < 2**31 and not shared_mem_bytes and not extra
    words = ctypes.string_at(ctypes.c_void_p.from_address(kernel_params).value, size)

    def run():
        if fault := emulated_kernels.threads().launch(address, grid_dim_x, words, size, device):
            raise AssertionError(f"{name}: {fault.decode()}")

    gpus.queue(stream).add(run)
