"""Exports: the same payloads on both runtimes, each half alone, and damage refused."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import neft

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture(scope="module")
def exports(tmp_path_factory, run_page):
    folder = tmp_path_factory.mktemp("exports")
    run_page(EXAMPLES.parent / "docs/guides/deployment.md", folder)
    (folder / "exported").rename(folder / "edge-64bit")
    neft.export("edge-16", folder / "edge-16", int8=True)
    return folder


@pytest.fixture
def copy(exports, tmp_path):
    return shutil.copytree(exports / "edge-64bit", tmp_path / "copy")


@pytest.mark.parametrize("count", [1, 100])
def test_payloads_pass_both_ways(count, exports):
    true = np.asarray(neft.simulate("paper", count=count, seed=5))
    in_torch, exported = neft.load("edge-64bit"), neft.load(exports / "edge-64bit")
    pairs = (in_torch, in_torch), (in_torch, exported), (exported, in_torch), (exported, exported)
    errors = [np.linalg.norm(receiver.decode(sender.encode(true)) - true) for sender, receiver in pairs]
    np.testing.assert_allclose(errors, errors[0], rtol=0.01)


def test_magnitudes_zeros_and_any_bytes(exports):
    true = np.asarray(neft.simulate("paper", count=3)).astype(complex)
    true *= np.array([[0], [1e-12], [1e4]]) / np.abs(true).mean(1, keepdims=True)
    for name in ("edge-64bit", "edge-16"):
        codec = neft.load(exports / name)
        errors = np.linalg.norm(codec.decode(codec.encode(true)) - true, axis=1)
        assert (errors <= 0.2 * np.linalg.norm(true, axis=1)).all()
        noise = [np.random.default_rng(seed).bytes(codec.payload_bytes) for seed in range(50)]
        assert np.isfinite(codec.decode([*noise, b"\xff" * codec.payload_bytes])).all()


def test_int8_encoder_is_small_and_costs_little(exports):
    exported, in_torch = neft.load(exports / "edge-16"), neft.load("edge-16")
    assert (
        3 * len(exported.graphs["encoder.onnx"]) < 4 * in_torch.model.training["cost"]["encoder_parameters"]
    )
    assert neft.evaluate(exported, count=500).nmse_db < neft.evaluate(in_torch, count=500).nmse_db + 1
    assert str(Path(neft.__file__).parent).encode() not in b"".join(exported.graphs.values())


def test_each_half_works_alone_without_torch(copy, tmp_path):
    station = shutil.copytree(copy, tmp_path / "station")
    (copy / "decoder.onnx").unlink()
    (station / "encoder.onnx").unlink()
    neft.write(tmp_path / "h.npy", neft.simulate("paper", count=5))
    program = "import sys; sys.modules['torch'] = None; from neft.cli import main; main()"
    for command in ("encode copy h.npy -o h.csi", "decode h.csi -o back.npy --model station"):
        subprocess.run([sys.executable, "-c", program, *command.split()], cwd=tmp_path, check=True)
    neft.decode_file(tmp_path / "h.csi", tmp_path / "torch.npy")
    true, restored, in_torch = (np.load(tmp_path / f"{name}.npy") for name in ("h", "back", "torch"))
    assert (
        30 * np.linalg.norm(restored - in_torch)
        < np.linalg.norm(restored - true)
        < 0.05 * np.linalg.norm(true)
    )
    with pytest.raises(neft.NeftError, match=r"has no decoder\.onnx"):
        neft.load(copy).decode(bytes(8))


def test_the_plain_script_gives_the_reference_payloads(copy):
    done = subprocess.run(
        [sys.executable, EXAMPLES / "onnx_encoder.py", copy], check=True, capture_output=True
    )
    assert done.stdout.decode().split() == [
        row.tobytes().hex() for row in np.load(copy / "reference.npz")["payloads"]
    ]


def test_mixed_or_damaged_exports_are_refused(copy, exports):
    manifest = (copy / "manifest.json").read_text()
    for text, cause in (
        (manifest[:-20], "damaged"),
        (json.dumps(json.loads(manifest) | {"bits": 63}), "damaged"),
        (json.dumps(json.loads(manifest) | {"format_version": 2}), "newer neft"),
    ):
        (copy / "manifest.json").write_text(text)
        with pytest.raises(neft.NeftError, match=cause):
            neft.load(copy)
    (copy / "manifest.json").write_text(manifest, newline="\r\n")
    assert neft.load(copy).bits == 64
    shutil.copy(exports / "edge-16/decoder.onnx", copy)
    with pytest.raises(neft.NeftError, match="another model"):
        neft.load(copy)
    with pytest.raises(neft.NeftError, match="already exists"):
        neft.export("edge-64bit", copy)


def test_a_missing_extra_names_its_install_command(copy, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(neft.NeftError, match="pip install"):
        neft.load(copy).decode(bytes(8))


def test_options_for_data_are_refused_without_it(cli):
    assert "--axes describes --data" in cli("export edge-16 -o out --axes tx,sample", 2)


def test_force_does_not_replace_the_channels_that_are_checked(cli):
    neft.write("out/reference.npz", neft.simulate("paper", count=10))
    assert "also what this command reads" in cli("export edge-16 -o out --data out/reference.npz --force", 2)
    assert len(neft.read("out/reference.npz")) == 10
