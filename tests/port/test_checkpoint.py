import pickle
import shutil
import struct
import subprocess
import sys
import tracemalloc
from collections import OrderedDict

import numpy as np
import pytest
import support
from hypothesis import given
from hypothesis import strategies as st

from feeders import DataError, Ragged, port

SAMPLES = support.DATA / "fluid" / "checkpoints"
TWELVE = [f"fc_{i}.w_0" for i in range(12)]

SAVE_IN_FLUID = """
import numpy as np, paddle.fluid as fluid
out = fluid.data("x", [None, 2])
for i in range(11):
    out = fluid.layers.fc(out, 2 + i % 2, param_attr="deep/last.w_0" if i == 10 else None)
out = fluid.layers.batch_norm(out)
executor, program = fluid.Executor(fluid.CPUPlace()), fluid.default_main_program()
executor.run(fluid.default_startup_program())
fluid.io.save_params(executor, "folder")
fluid.io.save_inference_model("model_folder", ["x"], [out], executor)
fluid.io.save_inference_model("model_combined", ["x"], [out], executor, params_filename="__params__")
fluid.io.save_inference_model("named_folder", ["x"], [out], executor, model_filename="model")
fluid.io.save_inference_model("named_combined", ["x"], [out], executor, None, "model", "params")
fluid.save(program, "saved")
scope = fluid.global_scope()
names = [parameter.name for parameter in program.all_parameters()]
np.savez("expected", **{name: np.array(scope.find_var(name).get_tensor()) for name in names})
"""


def varint(value):
    value %= 2**64
    return bytes([value]) if value < 128 else bytes([value % 128 + 128]) + varint(value // 128)


def field(number, value):
    if isinstance(value, int):
        return varint(number * 8) + varint(value)
    return varint(number * 8 + 2) + varint(len(value)) + value


def descriptor(shape, dtype=5):
    return field(1, dtype) + b"".join(field(2, size) for size in shape)


def record(shape, data=b"", dtype=5):
    described = descriptor(shape, dtype)
    return struct.pack("<IQIi", 0, 0, 0, len(described)) + described + data


def model(shapes):
    def variable(name, shape):
        kind = field(1, 7) + field(3, field(1, descriptor(shape)))
        return field(3, field(1, name.encode()) + field(2, kind) + field(3, 1))

    return field(1, b"".join(variable(*pair) for pair in shapes.items()))


def assert_same(got, expected):
    assert sorted(got) == sorted(expected)
    for name, array in got.items():
        np.testing.assert_array_equal(array, expected[name], strict=True)
        assert array.flags.writeable


def load_bytes(folder, data, names=None):
    (folder / "weights").write_bytes(data)
    return port.load_checkpoint(folder / "weights", names)


@pytest.mark.fluid_reference
@pytest.mark.parametrize("path", sorted(SAMPLES.glob("lod_*")), ids=lambda path: path.name)
def test_one_variable(path):
    values = np.arange(6, dtype=path.name.removeprefix("lod_")).reshape(3, 2)
    assert_same(port.load_checkpoint(path), {path.name: values})
    assert port.load_variable(path) == Ragged(values, [[0, 2], [0, 1, 3]])


@pytest.mark.fluid_reference
@pytest.mark.parametrize(("file", "names"), [("twelve.combined", TWELVE), ("twelve.pdparams", None)])
def test_each_name_gets_its_own_record(file, names):
    expected = {name: np.full((1, 1), i, "float32") for i, name in enumerate(TWELVE)}
    assert_same(port.load_checkpoint(SAMPLES / file, names), expected)


@pytest.mark.fluid_reference
def test_a_combined_file_equals_its_folder():
    folder = support.outside("fluid/ocr") / "ctc"
    expected = port.load_checkpoint(folder / "params")
    assert len(expected) == len(list((folder / "params").iterdir()))
    assert_same(port.load_checkpoint(folder / "params.combined", reversed(expected)), expected)


def test_every_form_that_fluid_saves(tmp_path):
    for folder in "folder", "model_folder", "named_folder":
        (tmp_path / folder / "deep").mkdir(parents=True)
    subprocess.run([support.fluid_python(), "-c", SAVE_IN_FLUID], cwd=tmp_path, check=True)
    with np.load(tmp_path / "expected.npz") as saved:
        expected = dict(saved)
    for path in "folder", "model_folder", "model_combined", "model_combined/__params__", "saved.pdparams":
        assert_same(port.load_checkpoint(tmp_path / path), expected)
    for path in "named_folder", "named_combined", "named_combined/params", "saved":
        assert_same(port.load_checkpoint(tmp_path / path), expected)
    one = port.load_checkpoint(tmp_path / "model_folder" / "fc_3.w_0")
    assert_same(one, {"fc_3.w_0": expected["fc_3.w_0"]})


def test_names_and_shapes_come_from_the_model_beside_it(tmp_path):
    combined = shutil.copy(SAMPLES / "twelve.combined", tmp_path)
    (tmp_path / "__model__").write_bytes(model(dict.fromkeys(TWELVE, (-1, 1))))
    assert [port.load_checkpoint(tmp_path)[name].item() for name in TWELVE] == list(range(12))
    (tmp_path / "__model__").write_bytes(model(dict.fromkeys(TWELVE, (1, 1)) | {"fc_2.w_0": (3, 1)}))
    with pytest.raises(DataError, match=r"offset \d+, variable 'fc_2.w_0'.*declares \(3, 1\)"):
        port.load_checkpoint(combined)


@pytest.mark.parametrize(
    ("names", "tail", "message"),
    [
        (None, b"", "12 variables stores no names"),
        (TWELVE[:11], b"", "holds 12 variables, but there are 11 names"),
        ([*TWELVE, "more"], b"", "holds 12 variables, but there are 13 names"),
        (TWELVE, b"\0\0\0", "3 bytes left over"),
    ],
)
def test_a_wrong_count_or_leftover_bytes(tmp_path, names, tail, message):
    with pytest.raises(DataError, match=rf"weights, offset \d+: .*{message}"):
        load_bytes(tmp_path, (SAMPLES / "twelve.combined").read_bytes() + tail, names)


def test_folders(tmp_path):
    with pytest.raises(DataError, match="holds no variables"):
        port.load_checkpoint(tmp_path)
    with pytest.raises(DataError, match="absent: No such file"):
        port.load_checkpoint(tmp_path / "absent")
    (tmp_path / "a").write_bytes(record([0, 3]))
    (tmp_path / ".DS_Store").write_bytes(b"junk")
    assert_same(port.load_checkpoint(tmp_path), {"a": np.zeros((0, 3), "float32")})
    (tmp_path / "b").write_bytes(record([0]) * 2)
    assert list(port.load_checkpoint(tmp_path, ["a"])) == ["a"]
    for names, message in [(None, "b, offset 24: 1 more"), (["c"], "no variable 'c'"), (["a"] * 2, "repeat")]:
        with pytest.raises(DataError, match=message):
            port.load_checkpoint(tmp_path, names)


@pytest.mark.parametrize("protocol", range(2, pickle.HIGHEST_PROTOCOL + 1))
def test_pickles_of_every_protocol(tmp_path, protocol):
    tied = np.arange(600, dtype="float16")
    arrays = OrderedDict(a=tied, b=tied, empty=np.zeros((0, 2)), scalar=np.array(True))
    arrays["fortran"] = np.asfortranarray(np.arange(6).reshape(2, 3))
    table = {"StructuredToParameterName@@": {"a": "b"}}
    assert_same(load_bytes(tmp_path, pickle.dumps(arrays | table, protocol)), arrays)
    swapped = load_bytes(tmp_path, pickle.dumps({"a": np.arange(3, dtype=">i4")}, protocol))
    assert_same(swapped, {"a": np.arange(3, dtype="int32")})


def test_a_pickle_from_python_2(tmp_path):
    data = (
        b"\x80\x02}U\x01wcnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85U\x01b\x87R"
        b"(K\x01K\x01\x85cnumpy\ndtype\nU\x02f4K\x00K\x01\x87R(K\x03U\x01<NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tb"
        b"\x89U\x04\x00\x00\x80\xbftbs."
    )
    assert_same(load_bytes(tmp_path, data), {"w": np.array([-1], "float32")})


class Reduces:
    def __init__(self, *parts):
        self.parts = parts

    def __reduce__(self):
        return self.parts


def array_claiming(shape, data):
    build, arguments, _ = np.zeros(1).__reduce__()
    return Reduces(build, arguments, (1, shape, np.dtype("uint8"), False, data))


def test_a_pickle_runs_nothing(tmp_path):
    marker = tmp_path / "made"
    with pytest.raises(DataError, match=r"offset \d+.*only arrays are read"):
        load_bytes(tmp_path, pickle.dumps({"w": Reduces(open, (str(marker), "w"))}, 2))
    assert not marker.exists()


BLOCK = bytes(10_000)
BAD = {
    "empty": b"",
    "huge shape": record([2**30, 1]),
    "huge empty shape": record([2**62, 2**62, 0]),
    "negative shape": record([-1, -1], bytes(4)),
    "too many axes": record([1] * 65, bytes(4)),
    "unknown dtype": record([1], bytes(4), dtype=19),
    "huge level": struct.pack("<IQQ", 0, 1, 2**30),
    "many levels": struct.pack("<IQ", 0, 2**40),
    "level past the rows": struct.pack("<IQQ2q", 0, 1, 16, 0, 9) + record([1], bytes(4))[12:],
    "object array": pickle.dumps({"w": np.array([None])}, 2),
    "empty object array": pickle.dumps({"w": np.zeros(0, object)}, 2),
    "structured array": pickle.dumps({"w": np.zeros(1, "f4,f4")}, 2),
    "bare constructor": pickle.dumps({"w": Reduces(np.ndarray, ((2**30,),))}, 2),
    "huge bytes call": pickle.dumps({"w": Reduces(bytes, (2**30,))}, 2),
    "huge claimed array": pickle.dumps({"w": array_claiming((2**30,), b"x")}, 2),
    "one block many times": pickle.dumps({str(i): array_claiming((10_000,), BLOCK) for i in range(500)}, 4),
    "not a dict": pickle.dumps(np.zeros(1), 2),
    "not an array": pickle.dumps({"w": 1}, 2),
    "bytes after the pickle": pickle.dumps({}, 2) + b"x",
    "huge memo index": b"\x80\x02Nr\xff\xff\xff\x7f.",
    "huge string": b"\x80\x04\x8e" + struct.pack("<Q", 2**31),
    "deep key": b"\x80\x02})" + b"\x85" * 5000 + b"Ns.",
}


@pytest.mark.parametrize("name", BAD)
def test_bad_files_are_refused_in_little_memory(tmp_path, name):
    tracemalloc.start()
    try:
        with pytest.raises(DataError, match=r"weights, offset \d+"):
            load_bytes(tmp_path, BAD[name])
        assert tracemalloc.get_traced_memory()[1] < 2 << 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("file", ["lod_int32", "twelve.combined", "twelve.pdparams"])
def test_every_truncation_is_refused(tmp_path, file):
    data = (SAMPLES / file).read_bytes()
    for size in range(0, len(data), 1 + len(data) // 200):
        with pytest.raises(DataError, match=r"weights, offset \d+"):
            load_bytes(tmp_path, data[:size], TWELVE if "twelve" in file else None)


@pytest.mark.parametrize("file", ["lod_int32", "twelve.combined", "twelve.pdparams", "__model__"])
@given(edits=st.lists(st.tuples(st.integers(0, 400), st.integers(0, 2), st.binary(max_size=4)), min_size=1))
def test_damage_gives_arrays_or_a_data_error(tmp_path_factory, file, edits):
    folder = tmp_path_factory.mktemp("damaged")
    files = {"__model__": model(dict.fromkeys(TWELVE, (1, 1)))} if file != "lod_int32" else {}
    files["weights"] = (SAMPLES / ("twelve.combined" if file == "__model__" else file)).read_bytes()
    for name, data in files.items():
        if (name == "__model__") == (file == "__model__"):
            for at, dropped, inserted in edits:
                data = data[:at] + inserted + data[at + dropped :]
        (folder / name).write_bytes(data)
    try:
        arrays = port.load_checkpoint(folder / "weights")
    except DataError as error:
        assert str(folder) in str(error)
        assert "offset" in str(error)
    else:
        assert sum(array.nbytes for array in arrays.values()) <= (folder / "weights").stat().st_size


def test_no_framework_is_needed_and_a_missing_one_is_named():
    script = f"""
import sys
sys.modules.update(torch=None, paddle=None)
from feeders import port
print(len(port.load_checkpoint({str(SAMPLES / "twelve.pdparams")!r})))
for name in "dynamic_gru", "paddle":
    try:
        getattr(port, name)
    except ModuleNotFoundError as error:
        print(error)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    count, torch, paddle = done.stdout.splitlines()
    assert count == "12"
    assert "feeders[torch]" in torch
    assert "feeders[paddle]" in paddle


def test_the_files_of_fluid_save(tmp_path):
    arrays = {"w": np.arange(3.0)}
    (tmp_path / "epoch.1.pdparams").write_bytes(pickle.dumps(arrays, protocol=2))
    (tmp_path / "epoch.1.pdmodel").write_bytes(model({"w": [3]}))
    assert_same(port.load_checkpoint(tmp_path / "epoch.1"), arrays)
    with pytest.raises(DataError, match=r"Give the path of 'epoch\.1\.pdparams' in it"):
        port.load_checkpoint(tmp_path)
    with pytest.raises(DataError, match="pdmodel is a program, which holds no values"):
        port.load_checkpoint(tmp_path / "epoch.1.pdmodel")


def test_a_variable_called_model_is_no_program(tmp_path):
    (tmp_path / "model").write_bytes(record([1], struct.pack("<f", 2)))
    assert_same(port.load_checkpoint(tmp_path), {"model": np.float32([2])})
