"""Named activations and gradients of a PyTorch module, a Paddle layer or a static program."""

import copy
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from feeders.core.batch import Feed
from feeders.core.errors import DataError, some
from feeders.core.ragged import Ragged
from feeders.parity.fields import Field, fields_of
from feeders.parity.padding import BATCH_FIRST, Axes, unpad, unpad_like
from feeders.parity.patterns import matching
from feeders.parity.values import Value, elements, is_a, is_port_lod, value_of

ROOT = "output"


class Recording(Feed):
    """Copies of activations in the order computed, and of gradients, as `NAME.grad`, in theirs.

    `lengths` maps names or globs to the lengths of those activations that are padded, batch first.
    """

    def __init__(self, *, ids: Sequence[str] | None = None, lengths: Mapping[str, Any] | None = None) -> None:
        super().__init__(ids=ids)
        if not isinstance(lengths, Mapping | None):
            raise TypeError('lengths maps names or globs to lengths, as in {"*": lengths}')
        self._lengths = lengths or {}
        self._calls: Counter[str] = Counter()
        self._hooks: list[Any] = []

    def add[T](self, name: str, tensor: T, lengths: Any = None, axes: Axes = BATCH_FIRST) -> T:
        """Record a tensor, or a tuple or dict of them, now and its gradient later. Returns `tensor`.

        With `lengths`, padding is dropped, as by `unpad`. A name used again becomes `NAME#1`, `NAME#2`, ....
        """
        calls = self._calls[name]
        self._calls[name] += 1
        for field in fields_of(tensor, name=f"{name}#{calls}" if calls else name, skip_none=True):
            listed = matching(field.name, self._lengths) or matching(name, self._lengths)
            steps = self._lengths[listed[0]] if lengths is None and listed else lengths
            # A glob or a tuple also covers losses and lengths, which have no time axis.
            flat = elements(field.value).ndim < 2 and (lengths is None or field.source is not tensor)
            if steps is not None and not isinstance(field.value, Ragged) and not flat:
                try:
                    field = replace(field, value=unpad(field.value, steps, axes), axes=axes)
                except DataError as error:
                    raise DataError(f"activation {field.name!r}: {error}") from None
            self[field.name] = copy.deepcopy(field.value)
            self._watch(field.source, partial(self._add_gradient, field.name, self[field.name], field.axes))
        return tensor

    def _watch(self, tensor: Any, hook: Callable[[Any], None]) -> None:
        if is_port_lod(tensor):
            tensor = tensor.values
        if is_a(tensor, "paddle", "Tensor") and not tensor.stop_gradient:
            self._hooks.append(tensor.register_hook(hook))
        elif is_a(tensor, "torch", "Tensor") and tensor.requires_grad:
            self._hooks += _torch_hooks(tensor, hook)

    def _add_gradient(self, name: str, like: Value | None, axes: Axes | None, tensor: Any) -> None:
        if tensor is None:
            return
        value = _laid_out(Field(name, value_of(tensor), axes=axes), like)
        if (earlier := self.get(f"{name}.grad")) is None:
            self[f"{name}.grad"] = copy.deepcopy(value)
        else:
            elements(earlier)[...] += elements(value)

    def _stop(self) -> None:
        while self._hooks:
            self._hooks.pop().remove()


def _torch_hooks(tensor: Any, hook: Callable[[Any], None]) -> list[Any]:
    """Writing to a view in place cuts it out of the graph. Then its gradient is read from its base's."""
    base, version = tensor._base, tensor._version
    if base is None or base.is_leaf or not base.is_contiguous() or base.dtype != tensor.dtype:
        return [tensor.register_hook(hook)]
    place = tensor.shape, tensor.stride(), tensor.storage_offset() - base.storage_offset()

    def on_view(gradient: Any) -> None:
        if tensor._version == version:
            hook(gradient)

    def on_base(gradient: Any) -> None:
        if tensor._version != version and gradient is not None:
            hook(gradient.new_empty(gradient.shape).copy_(gradient).as_strided(*place))

    return [tensor.register_hook(on_view), base.register_hook(on_base)]


def _laid_out(gradient: Field, like: Value | None) -> Value:
    """A gradient in the layout of its activation."""
    value = gradient.value
    if isinstance(like, Ragged) and not isinstance(value, Ragged):
        if gradient.axes:
            return unpad_like(value, like, gradient.axes)
        if value.shape == like.values.shape:
            return Ragged(value, like.levels)
    return value


@contextmanager
def record(
    model: Any,
    names: Mapping[str, str] | Iterable[str] | None = None,
    *,
    lengths: Mapping[str, Any] | None = None,
    ids: Sequence[str] | None = None,
) -> Iterator[Recording]:
    """Record the forward and backward passes that a PyTorch module or a Paddle layer makes in the block.

    `names` lists the layers and parameters to record, or maps each to the name to record it under; the
    default is all. The model itself is `output`. A layer gives `NAME` and `NAME.grad`, a parameter only
    `NAME.grad`. `lengths` is as in `Recording`, and `ids` are the items' keys, for reports.
    """
    if is_a(model, "torch.nn", "Module"):
        inner, hook_method = model.named_modules(), "register_forward_hook"
    elif is_a(model, "paddle.nn", "Layer"):
        inner, hook_method = model.named_sublayers(), "register_forward_post_hook"
    else:
        raise TypeError(f"record takes a PyTorch module or a Paddle layer, not a {type(model).__name__}")
    layers = {name: layer for name, layer in inner if name}
    layers[f"<{ROOT}>" if ROOT in layers else ROOT] = model
    parameters = dict(model.named_parameters())
    chosen = _chosen(names, [*layers, *parameters])
    recording = Recording(ids=ids, lengths=lengths)

    def on_output(name: str, _layer: Any, _inputs: Any, output: Any) -> None:
        recording.add(name, _with_mapped_lod(output))

    try:
        for own, name in chosen.items():
            if own in layers:
                recording._hooks.append(getattr(layers[own], hook_method)(partial(on_output, name)))
            else:
                recording._watch(parameters[own], partial(recording._add_gradient, name, None, None))
        yield recording
    finally:
        recording._stop()
    idle = [own for own, name in chosen.items() if own in layers and not recording._calls[name]]
    if names is not None and idle:
        raise ValueError(
            f"{some(idle)} never ran. A layer is recorded when it is called, not by its forward()"
        )


def _with_mapped_lod(output: Any) -> Any:
    """A layer that runs inside `LoDTensor.map` sees bare rows. In Fluid its output had their LoD."""
    port = sys.modules.get("feeders.port.lod")
    mapped = port.MAPPED.get() if port else None
    if mapped is None or not is_a(output, "torch", "Tensor") or output.shape[:1] != mapped.values.shape[:1]:
        return output
    return mapped.with_values(output)


def _chosen(names: Mapping[str, str] | Iterable[str] | None, known: list[str]) -> Mapping[str, str]:
    if not isinstance(names, Mapping):
        listed = known if names is None else [names] if isinstance(names, str) else names
        names = {name: name for name in listed}
    if unknown := [name for name in names if name not in known]:
        raise ValueError(f"the model has no layer or parameter {some(unknown)}. It has {some(known)}")
    if repeated := [name for name, count in Counter(names.values()).items() if count > 1]:
        raise ValueError(f"more than one layer or parameter would be recorded as {some(repeated)}")
    return names


def fetch(
    executor: Any,
    program: Any,
    feed: Mapping[str, Any],
    fetches: Mapping[str, Any],
    *,
    lengths: Mapping[str, Any] | None = None,
) -> Recording:
    """Run a static Paddle program once, and record `fetches` (name to variable) in order, with their LoD.

    A fetch named `NAME.grad` takes the LoD or the lengths of `NAME`.
    """
    recording = Recording(ids=getattr(feed, "ids", None), lengths=lengths)
    _forget_fetched_lod()
    # The executor deletes the keys that it doesn't use, so it gets a copy.
    results = executor.run(program, feed=dict(feed), fetch_list=list(fetches.values()), return_numpy=False)
    for name, tensor in zip(fetches, results, strict=True):
        owner = name.removesuffix(".grad")
        if owner != name and owner in recording:
            axes = BATCH_FIRST if matching(owner, lengths or ()) else None
            recording._add_gradient(owner, recording[owner], axes, tensor)
        else:
            recording.add(name, tensor)
    return recording


def _forget_fetched_lod() -> None:
    """Paddle reuses its fetch variables, and a result with no LoD would keep that of an earlier one."""
    scope = sys.modules["paddle.static"].global_scope()
    for name in scope.local_var_names():
        if name.endswith("@fetch"):
            scope.find_var(name).get_tensor().set_lod([])
