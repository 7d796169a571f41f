"""Apache Spark itself: in local mode, and as a master and two workers on loopback."""

import json
import re
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

pytest.importorskip("pyspark", reason="`make test` installs Spark for its slow tests")

import av
import pyarrow.parquet

from models.video import write_pan
from tests.harness import BUILD, PROGRAM, ROOT, assert_close, oracle, weft
from tests.pictures import DEEP_FILES, DEEP_SAMPLES, oriented
from tests.sharing.cluster import Cluster
from weft_cuda import Bundle, WeftError
from weft_cuda.spark import pictures, video, worker

pytestmark = pytest.mark.slow
FRAMES = 96


def picture(seed):
    coarse = np.random.default_rng(seed).integers(0, 256, (9, 14, 3), np.uint8)
    return Image.fromarray(coarse).resize((70, 45), Image.Resampling.BICUBIC)


def check_row(row, image, bundle, detector_pixels=lambda rgb: rgb / 255):
    """Against ONNX Runtime in this process."""

    def resized(*size):
        return np.asarray(image.resize(size, Image.Resampling.BILINEAR), np.float32)[None]

    feeds = {
        "detector": {"images": np.float32(detector_pixels(resized(24, 16))).transpose(0, 3, 1, 2)},
        "segmenter": {"frame": resized(12, 12) / 255},
    }
    assert row["error"] is None
    for model, feed in feeds.items():
        for name, expected in oracle(bundle.parent / f"{model}.onnx", feed).items():
            actual = np.float32(row[f"{model}_{name}"])
            assert_close(
                actual, expected.ravel(), name, 1e-5 if row["served_by"] == "cpu" else 3e-3
            )


def decoded(path):
    with av.open(str(path)) as container:
        return [frame.to_ndarray(format="bgr24") for frame in container.decode(video=0)]


def in_stretches(path, length):
    parts = video.stretches(path, length)
    return sorted(
        (it for part in parts for it in video.frames_of(path, part)), key=lambda it: it[0]
    )


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts"])
def test_stretches_of_a_video_are_the_whole_of_it(suffix, tmp_path):
    path = write_pan(tmp_path / f"a: b.{suffix}", picture(0), 50, 64)
    numbers, frames = zip(*in_stretches(path, 7), strict=True)
    assert numbers == tuple(range(50))
    assert np.array_equal(frames, decoded(path))


def test_a_damaged_frame_keeps_its_row(tmp_path):
    path = write_pan(tmp_path / "video.mp4", picture(0), 50, 64)
    with av.open(str(path)) as container:
        packet = list(container.demux(video=0))[20]
    with path.open("r+b") as file:
        file.seek(packet.pos)
        file.write(bytes(packet.size))
    found = in_stretches(path, 7)
    assert [number for number, _ in found] == list(range(50))
    assert 1 <= sum(pixels is None for _, pixels in found) <= 12
    path.write_text("no video")
    with pytest.raises(WeftError, match="cannot read it as a video"):
        video.frame_count(path)


def test_sparks_image_struct_is_bgr_and_is_checked():
    cell = {"height": 1, "width": 1, "nChannels": 3, "data": bytes([1, 2, 3])}
    assert pictures.decode(cell).getpixel((0, 0)) == (3, 2, 1)
    for bad in (None, cell | {"height": -1}, cell | {"width": 2}, cell | {"data": None}):
        with pytest.raises(ValueError):
            pictures.decode(bad)


@pytest.mark.parametrize("name", [*DEEP_FILES, "JPEG", "PNG"])
def test_pictures_are_read_as_weft_run_reads_them(name, picture_bundle, tmp_path):
    pixels = (DEEP_SAMPLES >> 8).astype(np.uint8)
    file = DEEP_FILES[name][0] if name in DEEP_FILES else oriented(pixels, 6, name)
    (tmp_path / "file").write_bytes(file)
    inputs = pictures.picture_inputs(picture_bundle, Bundle(picture_bundle), {})
    options = [f"--input={it.info.model}=file" for it in inputs]
    options += [f"--output={it.info.model}={it.info.model}.npy" for it in inputs]
    weft("run", picture_bundle, *options, cwd=tmp_path)
    decoded = pictures.decode(file)
    step = 1 / 65535 if isinstance(decoded, list) else 1 / 255
    assert isinstance(decoded, list) == (
        name not in ("1.pgm", "15.pgm", "100.pgm", "100.ppm", "JPEG", "PNG")
    )
    for it in inputs:
        # The weights of the colours in grey are rounded differently.
        is_mixed = it.info.shape[-1] == 1 and "pgm" not in name and name != "grey.png"
        tolerance = 2 * (1 / 255 if is_mixed else step) / (step if it.info.model == "depth" else 1)
        expected = np.load(tmp_path / f"{it.info.model}.npy")
        np.testing.assert_allclose(it(decoded), expected, atol=tolerance)


def test_the_manifests_scaling_is_the_default(lookers, tmp_path):
    model = lookers.parent / "detector.onnx"
    (tmp_path / "bundle.yaml").write_text(f"models: {{no: {{file: {model}, pixels: imagenet}}}}")
    weft("compile", tmp_path / "bundle.yaml", "-o", tmp_path / "out")
    for given, expected in [({}, "imagenet"), ({"no": "bgr"}, "bgr")]:
        (found,) = pictures.picture_inputs(tmp_path / "out", Bundle(tmp_path / "out"), given)
        assert found.pixels == pictures.Pixels.parse(expected)


def test_sparks_addresses_are_gpu_numbers():
    def task(*addresses):
        resources = {"gpu": SimpleNamespace(addresses=addresses)} if addresses else {}
        return SimpleNamespace(resources=lambda: resources)

    assert worker.assigned_gpus(task("2", "0")) == (2, 0) and not worker.assigned_gpus(task())
    with pytest.raises(WeftError, match="numbers"):
        worker.assigned_gpus(task("GPU-1234"))


@pytest.mark.exhaustive
def test_local_mode_with_bad_pictures(lookers, tmp_path):
    folder = tmp_path / "pictures"
    folder.mkdir()
    for seed in range(5):
        picture(seed).save(folder / f"{seed}.png")
    (folder / "cut.png").write_bytes((folder / "0.png").read_bytes()[:200])
    (folder / "text.png").write_text("no picture")
    with Cluster(tmp_path) as cluster:
        job = ROOT / "tests/sharing/local_job.py"
        cluster.start("local", sys.executable, job, lookers, folder, tmp_path / "results").finish()

    table = pyarrow.parquet.read_table(tmp_path / "results").to_pylist()
    rows = {row["file.name"].rpartition("/")[2]: row for row in table}
    assert len(table) == len(rows) == 7
    for seed in range(5):
        row = rows[f"{seed}.png"]
        check_row(row, picture(seed), lookers, lambda rgb: (rgb[..., ::-1] - [104, 117, 123]) / 64)
    for row in rows["cut.png"], rows["text.png"]:
        assert row["error"].startswith("bad image") and row["detector_boxes"] is None

    findings = json.loads((tmp_path / "findings.json").read_text())
    before, after = findings["loaded"]
    assert findings["archives"] == len(before) == 1 and before == after
    assert findings["metadata"] == {"tensor": "detector:boxes", "shape": [1, 4, 8, 12]}
    for message, expected in zip(findings["refusals"], ["none", "twice", "no 0"], strict=True):
        assert expected in message


@pytest.mark.exhaustive
def test_the_example_on_a_cluster_that_loses_a_worker(lookers, tmp_path):
    """Spark assigns each worker the GPU 0, which is the virtual one under the driver's name."""
    path = write_pan(tmp_path / "video.mp4", picture(1), FRAMES, 64)
    (tmp_path / "libcuda.so.1").symlink_to(next(BUILD.glob("lib*/libweft_virtual.so")))
    resources = tmp_path / "resources.json"
    gpu = {"componentName": "spark.worker", "resourceName": "gpu"}
    resources.write_text(json.dumps([{"id": gpu, "addresses": ["0"]}]))

    with Cluster(tmp_path) as cluster:
        # Were Spark's assignment ignored, there would be no GPU.
        cluster.env |= {"LD_LIBRARY_PATH": str(tmp_path), "WEFT_VIRTUAL_GPU": "a100"}
        cluster.env |= {"WEFT_DEVICE": "99"}
        cluster.env["SPARK_WORKER_OPTS"] = (
            f"-Dspark.worker.resource.gpu.amount=1 -Dspark.worker.resourcesFile={resources}"
        )
        url = cluster.daemon("master", "Master").wait_for(r"spark://127.0.0.1:\d+")[0]
        workers = [
            cluster.daemon(
                name, "Worker", "--cores", 1, "--memory", "512m", "-d", tmp_path / name, url
            )
            for name in ("first", "second")
        ]
        # The first rows find the token taken.
        hold = ["tokens", "--device", 0, "--", "sh", "-c", "echo held; exec sleep 600"]
        holder = cluster.start("holder", PROGRAM, *hold)
        holder.wait_for("held")
        driver = cluster.submit(
            *("--master", url, "--conf", "spark.executor.resource.gpu.amount=1"),
            *("--conf", "spark.task.resource.gpu.amount=1"),
            *(
                "--conf",
                "spark.scheduler.minRegisteredResourcesRatio=1",
                "--total-executor-cores",
                2,
            ),
            *(ROOT / "examples/spark_video.py", path, lookers, tmp_path / "results"),
            *("--frames-per-task", 4),
        )
        driver.wait_for(rf"\d+ of {FRAMES} frames")
        workers[0].kill()
        holder.kill()
        log = driver.finish()
    assert re.search(r"Starting task \d+\.1 ", log), "the worker was killed in the middle of a task"
    assert f"{FRAMES} of {FRAMES} frames" in log

    rows = pyarrow.parquet.read_table(tmp_path / "results").sort_by("frame").to_pylist()
    assert [row["frame"] for row in rows] == list(range(FRAMES))
    assert {row["served_by"] for row in rows} == {"gpu", "cpu"}
    for row, bgr in zip(rows, decoded(path), strict=True):
        assert row["time_s"] == pytest.approx(row["frame"] / 30)
        check_row(row, Image.fromarray(bgr[..., ::-1]), lookers)
