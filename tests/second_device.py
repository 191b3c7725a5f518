"""A stand-in for a GPU, which computes on the CPU but is as strict as CUDA about where each tensor is."""

from contextlib import contextmanager

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map_only

DEVICE = torch.device("meta")
aten = torch.ops.aten
_INDEXING = (aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_)


class Remote(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, values):
        shape = {"strides": values.stride(), "storage_offset": values.storage_offset(), "dtype": values.dtype}
        with torch.inference_mode(values.is_inference()):
            tensor = torch.Tensor._make_wrapper_subclass(cls, values.shape, device=DEVICE, **shape)
        tensor.values_here = values
        return tensor

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        checked = (args[0], args[2:]) if func.overloadpacket in _INDEXING else (args, kwargs)
        here = [t for t in tree_leaves(checked) if isinstance(t, torch.Tensor) and not isinstance(t, Remote)]
        written = func._schema.is_mutable and not isinstance(tree_leaves(args)[0], Remote)
        if func is not aten.copy_.default and (written or any(tensor.ndim for tensor in here)):
            raise RuntimeError(f"{func} was given tensors on two devices")
        plain, options = tree_map_only(Remote, lambda tensor: tensor.values_here, (args, kwargs))
        result = func(*plain, **options | ({"device": torch.device("cpu")} if "device" in options else {}))
        if options.get("device", DEVICE) != DEVICE or written:
            return result
        if func is aten.squeeze_.dim:  # A product of vectors ends with this, which changes the tensor's shape.
            return return_and_correct_aliasing(func, args, kwargs, Remote(result))
        in_place = func._schema.is_mutable and result is plain[0]
        return args[0] if in_place else tree_map_only(torch.Tensor, Remote, result)


class _Factories(TorchDispatchMode):
    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if func.overloadpacket is aten.to:  # In inference mode it arrives whole, with its device in any form.
            with self:
                return func.decompose(*args, **kwargs)
        if Remote not in types and kwargs.get("device") == DEVICE:
            return Remote(func(*args, **kwargs | {"device": torch.device("cpu")}))
        return func(*args, **kwargs)


class _Conversions(TorchFunctionMode):
    """These do not reach the dispatcher."""

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if func is torch.tensor and kwargs.get("device") == DEVICE:
            return func(*args, **kwargs | {"device": None}).to(DEVICE)
        if args and isinstance(args[0], Remote):
            if func is torch.Tensor.tolist:
                return args[0].values_here.tolist()
            if func is torch.Tensor.new_tensor:
                return args[0].values_here.new_tensor(args[1]).to(DEVICE)
            if func in (torch.Tensor.__getitem__, torch.Tensor.__setitem__):
                places = args[1] if isinstance(args[1], tuple) else (args[1],)
                places = tuple(torch.tensor(place) if isinstance(place, list) else place for place in places)
                values = [torch.tensor(v).to(args[0]) if isinstance(v, int | float) else v for v in args[2:]]
                return func(args[0], places, *values)
        return func(*args, **kwargs)


@contextmanager
def second_device():
    with _Conversions(), _Factories():
        yield DEVICE
