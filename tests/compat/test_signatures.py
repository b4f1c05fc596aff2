"""The legacy names, with the parameters that old programs pass by name."""

import importlib
import inspect
import operator
import subprocess
import sys

import pytest

SIGNATURES = {
    "ocr": """
        to_lodtensor(data, place)
        get_ctc_feeder_data(data, place, need_label=True)
        get_ctc_feeder_for_infer(data, place)
        get_attention_feeder_data(data, place, need_label=True)
        get_attention_feeder_for_infer(data, place)
        add_arguments(argname, type, default, help, argparser, **kwargs)
        print_arguments(args)
        check_gpu(use_gpu)""",
    "fluid": """
        create_lod_tensor(data, recursive_seq_lens, place)
        DataFeeder(feed_list, place)
        DataFeeder.feed(self, samples)""",
    "cli_readers": """
        file_reader_helper(rspecifier, filetype='mat', return_shape=False, segments=None)
        KaldiReader(rspecifier, return_shape=False, segments=None)
        HDF5Reader(rspecifier, return_shape=False)
        SoundHDF5Reader(rspecifier, return_shape=False, segments=None)
        SoundReader(rspecifier, return_shape=False, segments=None)""",
    "fastpitch": """
        mask_from_lens(lens, max_len=None)
        load_wav_to_torch(full_path)
        load_filepaths_and_text(dataset_path, filename, split='|')
        stats_filename(dataset_path, filelist_path, feature_name)
        to_gpu(x)
        to_device_async(tensor, device)
        to_numpy(x)""",
    "file_chunker_utils": """
        find_offsets(filename, num_chunks)
        Chunker(path, start_offset, end_offset)
        ChunkLineIterator(fd, start_offset, end_offset)""",
    "nerv": """
        KaldiFeatureRepo(feature_rspecifier)
        KaldiFeatureRepo.read_utterance(self)
        KaldiLookupFeatureRepo(feature_rspecifier, map_rspecifier)
        KaldiLookupFeatureRepo.read_utterance(self, frepo, nframes)
        KaldiLabelRepo(targets_rspecifier)
        KaldiLabelRepo.read_utterance(self, frepo, nframes)""",
}
EXTRAS = {"ocr": "paddle", "fluid": "paddle", "fastpitch": "torch"}


@pytest.mark.parametrize("name", SIGNATURES)
def test_signatures(name):
    pytest.importorskip(EXTRAS.get(name, "feeders"))
    module = importlib.import_module(f"feeders.compat.{name}")
    for line in map(str.strip, SIGNATURES[name].strip().splitlines()):
        path = line.partition("(")[0]
        function = operator.attrgetter(path)(module)
        bare = [p.replace(annotation=p.empty) for p in inspect.signature(function).parameters.values()]
        assert f"{path}{inspect.Signature(bare)}" == line
        assert function.__doc__ and path.partition(".")[0] in module.__all__


def test_a_module_needs_only_its_own_extra():
    script = f"""
import importlib, sys
sys.modules.update(dict.fromkeys(["torch", "paddle", "h5py", "PIL"]))
for name in {list(SIGNATURES)}:
    try:
        importlib.import_module(f"feeders.compat.{{name}}")
    except ModuleNotFoundError as error:
        print(name, str(error).split()[-1])
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.splitlines() == [f"{name} feeders[{extra}]" for name, extra in EXTRAS.items()], (
        done.stderr
    )
