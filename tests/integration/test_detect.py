import json
import os
from pathlib import Path

import pytest
from detect_report import Report, checked, validate, verdict
from devices import DENIED, DEVICES, IQ9, Files, board, phone, without, write_tree
from harness import Build, Variables, assert_refused, run, succeeded
from jsonschema import ValidationError

ENTRY = {"platform": "android", "arch": "arm64", "backend": "hexagon", "format": "zip"}


def detect(build: Build, *arguments: object, variables: Variables | None = None) -> Report:
    return checked(run(build.tool, "detect", "--json", *arguments, variables=variables))


def catalog_of(runtimes: object) -> str:
    return json.dumps({"version": "1", "sources": [{"name": "mine", "runtimes": runtimes}]}, indent=1)


@pytest.fixture
def tree(tmp_path: Path) -> Path:
    return write_tree(tmp_path / "my phone", phone("SM8650"))


@pytest.mark.parametrize("name", DEVICES)
def test_a_device_and_its_capture_give_the_right_verdict(build: Build, tmp_path: Path, name: str) -> None:
    device = DEVICES[name]
    copy = tmp_path / "copy"
    report = detect(build, "--sysroot", write_tree(tmp_path / "tree", device.files), "--capture", copy)
    assert verdict(report) == (device.soc, device.arch, device.state, device.runtime)
    assert detect(build, "--sysroot", copy)["hardware"] == report["hardware"]
    assert not any(b"personal" in path.read_bytes() for path in copy.rglob("*") if path.is_file())


def test_every_figure_comes_with_its_evidence(build: Build, tree: Path) -> None:
    report = detect(build, "--sysroot", tree)
    hardware = report["hardware"]
    assert (hardware["ram_total_mb"], hardware["ram_free_mb"], hardware["npu"]["vtcm_mb"]) == (12288, 6144, 8)
    isa = ["neon", "fp16", "dotprod", "i8mm"]
    assert hardware["cpu"] == {"name": "Snapdragon 8 Gen 3", "cores": 8, "threads": 8, "isa": isa}
    topics = {item["topic"] for item in report["evidence"]}
    assert topics == {"platform", "cpu", "memory", "chip", "npu", "driver", "vulkan"}


def test_the_text_has_the_problem_and_its_fix(build: Build, tmp_path: Path) -> None:
    tree = write_tree(tmp_path, DEVICES["stopped DSP"].files)
    text = succeeded(run(build.tool, "detect", "--sysroot", tree)).stdout
    assert "Hexagon v73, 8 MiB of VTCM: unusable" in text
    assert "echo start > /sys/class/remoteproc/remoteproc1/state" in text


def test_what_only_a_session_needs_is_a_warning(build: Build, tmp_path: Path) -> None:
    assert detect(build, "--sysroot", write_tree(tmp_path / "whole", board(IQ9)))["warnings"] == []
    files = without(board(IQ9), "fastrpc_shell") | {"dev/dma_heap/system": DENIED}
    report = detect(build, "--sysroot", write_tree(tmp_path / "lacking", files))
    assert report["hardware"]["npu"]["usable"]
    assert [text.split()[0] for text in report["warnings"]] == [
        "fastrpc_shell_unsigned_3",
        "/dev/dma_heap/system",
    ]


def test_the_schema_rejects_a_wrong_report(build: Build, tree: Path) -> None:
    report = detect(build, "--sysroot", tree)
    npu = report["hardware"]["npu"]
    for wrong in ({"arch": "75"}, {"present": False}, {"usable": False}):
        report["hardware"]["npu"] = npu | wrong
        with pytest.raises(ValidationError):
            validate(report)


@pytest.mark.parametrize(
    "text",
    [
        b"\xef\xbb\xbfro.soc.model=SM8750\r\n",
        "ro.soc.model=SM8750\r\n".encode("utf-16"),
        b'  RO.SOC.MODEL = "sm8750"  # mine',
        b"[ro.soc.model]: [SM8750]\n",
        b"ro.soc.model=SM8550\rro.soc.model=SM8750\r#ro.soc.model=SM8450\rro.soc.model.x=\xff",
    ],
)
def test_properties_may_be_written_in_other_ways(build: Build, tmp_path: Path, text: bytes) -> None:
    files = without(phone("SM8750"), "vendor/build.prop") | {"Vendor/BUILD.PROP": text}
    files = {path.replace("vendor/", "Vendor/"): content for path, content in files.items()}
    assert verdict(detect(build, "--sysroot", write_tree(tmp_path, files)))[:3] == ("SM8750", "v79", "usable")


def test_a_trees_text_stays_text(build: Build, tmp_path: Path) -> None:
    write_tree(tmp_path, {"build.prop": b'ro.soc.model=a"\\\x1b[2J\xff{}'})
    assert verdict(detect(build, "--sysroot", tmp_path))[0] == 'a"\\\x1b[2J\ufffd{}'
    write_tree(tmp_path, {"build.prop": "ro.soc.model=a\x1b[2J"})
    assert "a?[2J" in succeeded(run(build.tool, "detect", "--sysroot", tmp_path)).stdout


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({}, "cannot read the sysroot"),
        ({"build.prop": "#" * (5 << 20)}, "larger than the limit of 4 MiB"),
        ({"x.reg": "hello"}, "x.reg is not a registry export"),
    ],
)
def test_a_bad_tree_is_refused(build: Build, tmp_path: Path, files: Files, cause: str) -> None:
    assert_refused(run(build.tool, "detect", "--sysroot", write_tree(tmp_path / "tree", files)), 2, cause)


def test_an_empty_tree_gets_a_warning(build: Build, tmp_path: Path) -> None:
    assert "none of a device's files" in detect(build, "--sysroot", tmp_path)["warnings"][0]


def test_a_capture_overwrites_nothing(build: Build, tree: Path) -> None:
    assert_refused(run(build.tool, "detect", "--capture", tree), 2, "name a new or empty folder")
    assert "SM8650" in (tree / "vendor/build.prop").read_text()


def test_a_preferred_backend_goes_first(build: Build, tree: Path, tmp_path: Path) -> None:
    assert verdict(detect(build, "--sysroot", tree, "--prefer-backend", "CPU"))[3] == "android-cpu-arm64"
    assert_refused(run(build.tool, "detect", "--prefer-backend", "npu"), 2, "use cpu, hexagon, vulkan")
    pc = write_tree(tmp_path / "pc", DEVICES["Linux PC"].files)
    chosen = detect(build, "--sysroot", pc, "--prefer-backend", "hexagon")["runtime_recommendation"]
    assert chosen["backend"] == "cpu"
    assert "no hexagon build for linux x64" in chosen["reason"]


def test_a_model_gets_the_settings_of_its_plan(build: Build, tree: Path) -> None:
    model = build.model("olmoe")
    report = detect(build, "--sysroot", tree, "--model", model)
    plan = build.plan(model, "--chip", "sm8650")
    assert (report["viable"], report["runtime_recommendation"]["backend"]) == (True, "hexagon")
    wanted = {"architecture_type": "moe", "n_layers": 2, "ctx_max_estimate": plan["largest_context"]}
    assert report["recommended"].items() >= wanted.items()
    wanted = {"ctx_size": plan["context"], "n_gpu_layers": -1, "flash_attn": True, "cache_type_k": "q8_0"}
    assert report["inference_params"].items() >= wanted.items()


def test_the_schema_requires_what_npu_optimizes_clients_read(build: Build, tree: Path) -> None:
    report = detect(build, "--sysroot", tree, "--model", build.model())
    for section in ("recommended", "inference_params"):
        for name in report[section]:
            with pytest.raises(ValidationError):
                validate(
                    report | {section: {key: value for key, value in report[section].items() if key != name}}
                )


@pytest.mark.skipif("NPU_OPTIMIZE_SCHEMA" not in os.environ, reason="set NPU_OPTIMIZE_SCHEMA to its v3.json")
@pytest.mark.parametrize("name", ["olmoe", "llama"])
def test_a_report_on_a_model_satisfies_npu_optimizes_own_schema(build: Build, tree: Path, name: str) -> None:
    validate(
        detect(build, "--sysroot", tree, "--model", build.model(name)),
        Path(os.environ["NPU_OPTIMIZE_SCHEMA"]),
    )


def test_a_model_beyond_the_free_memory_is_not_viable(build: Build, tree: Path) -> None:
    report = detect(build, "--sysroot", tree, "--model", build.sparse_model("gemma3-12b"))
    assert (report["viable"], report["recommended"]["fits_in_vram"]) == (False, False)
    assert "What would fit" in report["recommended"]["reason"]
    assert_refused(run(build.tool, "detect", "--model", tree / "vendor/build.prop"), 3, "not a GGUF")


def test_no_address_is_made_up(build: Build, tree: Path) -> None:
    chosen = detect(build, "--sysroot", tree)["runtime_recommendation"]
    fields = [chosen[name] for name in ("backend", "downloadable", "download_url", "sha256", "size_bytes")]
    assert fields == ["hexagon", False, "about:blank", "", 0]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_another_catalog_is_read(build: Build, tree: Path, tmp_path: Path, encoding: str) -> None:
    archive = {"download_url": "https://example.org/é.zip", "sha256": "ab" * 32, "size_bytes": 5 << 30}
    runtimes = {"a": ENTRY | {"arch": "x64"}, "b": ENTRY | archive | {"platform": "Android"}}
    catalog = tmp_path / "my catalog.JSON"
    catalog.write_text(catalog_of(runtimes).replace("\\u00e9", "é"), encoding=encoding, newline="\r\n")
    chosen = detect(build, "--sysroot", tree, "--catalog", catalog)["runtime_recommendation"]
    assert chosen.items() >= (archive | {"id": "b", "source": "mine", "downloadable": True}).items()


def test_a_catalog_without_the_best_build_says_so(build: Build, tree: Path, tmp_path: Path) -> None:
    catalog = tmp_path / "catalog.json"
    catalog.write_text(catalog_of({"a": ENTRY | {"backend": "vulkan"}}))
    chosen = detect(build, "--sysroot", tree, "--catalog", catalog)["runtime_recommendation"]
    assert chosen["backend"] == "vulkan"
    assert "no hexagon build" in chosen["reason"]
    catalog.write_text(catalog_of({"a": ENTRY | {"backend": "cuda"}}))
    report = detect(build, "--sysroot", tree, "--catalog", catalog)
    assert "runtime_recommendation" not in report
    assert not report["viable"]


BAD_CATALOGS = {
    "it is empty": "",
    "line 2": catalog_of({})[:9],
    "NUL": catalog_of({}) + "\0[",
    'no list of "sources"': "[]",
    "nested more than 16": "[" * 1_000_000,
    "limit of 4 MiB": " " * (5 << 20),
    "appears twice": '{"sources": [], "sources": []}',
    'only "1" is known': '{"version": "2", "sources": []}',
    'no object of "runtimes"': catalog_of([ENTRY]),
    '"a?b", "platform" is missing': catalog_of({"a\nb": 5}),
    '"arch" is not a string': catalog_of({"a": ENTRY | {"arch": 64}}),
    "64 hexadecimal": catalog_of({"a": ENTRY | {"sha256": "todo"}}),
    "whole number": catalog_of({"a": ENTRY | {"size_bytes": -1}}),
}


@pytest.mark.parametrize("cause", BAD_CATALOGS)
def test_a_bad_catalog_is_refused(build: Build, tmp_path: Path, cause: str) -> None:
    (tmp_path / "c").write_text(BAD_CATALOGS[cause])
    assert_refused(run(build.tool, "detect", "--json", "--catalog", tmp_path / "c"), 2, cause)


def with_stand_ins(build: Build, *arguments: object, fastrpc: str = "", vulkan: str = "") -> Report:
    folder = build.folder / "stand-ins"
    variables = {"LD_LIBRARY_PATH": str(folder), "STAND_IN_FASTRPC": fastrpc, "STAND_IN_VULKAN": vulkan}
    return detect(build, *arguments, variables=variables)


def test_this_machine_is_described(build: Build) -> None:
    hardware = detect(build)["hardware"]
    assert hardware["platform"] == "linux"
    assert hardware["cpu"]["threads"] == os.cpu_count()
    assert 0 < hardware["ram_free_mb"] < hardware["ram_total_mb"]


def test_the_driver_is_asked(build: Build) -> None:
    npu = with_stand_ins(build)["hardware"]["npu"]
    wanted = {"usable": True, "arch": "v79", "arch_source": "driver", "vtcm_mb": 8, "hvx_units": 6}
    assert npu.items() >= wanted.items()


@pytest.mark.parametrize("fault", ["crash", "exit", "hang", "hang-on-load"])
def test_a_bad_driver_is_reported(build: Build, fault: str) -> None:
    hangs = fault.startswith("hang")
    report = with_stand_ins(build, "--timeout-ms", 200 if hangs else 600_000, fastrpc=fault)
    assert verdict(report)[2] == ("driver_hung" if hangs else "driver_crashed")


def test_a_library_that_does_not_load_is_reported(build: Build, tmp_path: Path) -> None:
    (tmp_path / "libcdsprpc.so.1").write_text("not a library")
    problem = detect(build, variables={"LD_LIBRARY_PATH": tmp_path})["hardware"]["npu"]["problem"]
    assert problem["code"] == "bad_library"
    assert "libcdsprpc.so.1" in problem["message"]


def test_a_sysroot_loads_nothing(build: Build, tree: Path) -> None:
    (tree / "vendor/lib64/libcdsprpc.so").write_bytes(
        (build.folder / "stand-ins/libcdsprpc.so.1").read_bytes()
    )
    report = with_stand_ins(build, "--sysroot", tree, vulkan="discrete")
    assert (verdict(report)[1], report["hardware"]["gpu"]["integrated"]) == ("v75", True)


def test_vulkan_counts_only_with_a_gpu_that_llama_cpp_can_use(build: Build) -> None:
    for kind in ("", "old", "crash"):
        assert "gpu" not in with_stand_ins(build, vulkan=kind)["hardware"]
    for kind, memory in (("integrated", 0), ("discrete", 6144)):
        gpu = with_stand_ins(build, vulkan=kind)["hardware"]["gpu"]
        assert (gpu["name"], gpu["vendor"], gpu["vram_total_mb"]) == ("a stand-in GPU", "qualcomm", memory)


@pytest.mark.parametrize(
    ("arguments", "wanted"),
    [
        (["future"], {"arch": "v85", "vtcm_mb": 16, "name": None, "usable": True}),
        (["sm8475"], {"arch": "v69", "arch_source": "driver", "usable": True}),
        (["sm8250"], {"arch": "v66", "arch_source": "driver", "usable": False}),
        (["sm8650", "--sim-fault", "vtcm=2M"], {"soc": "SM8650", "vtcm_mb": 2}),
        (
            ["sm8650", "--sim-fault", "no-capabilities"],
            {"arch": "v75", "arch_source": "table", "usable": True},
        ),
    ],
)
def test_the_simulated_driver_is_asked(build: Build, arguments: list[str], wanted: Report) -> None:
    npu = detect(build, "--simulate", *arguments)["hardware"]["npu"]
    assert npu.items() >= (wanted | {"simulated": True}).items()
